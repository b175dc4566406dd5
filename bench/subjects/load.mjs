import { createHistogram, performance } from 'node:perf_hooks';
import { unsound } from './limiters.mjs';

/** In memory, reading the time after every check would be a good part of its cost. */
const CHECKS_PER_READING = 500;

/** Keeps so many checks in flight for so long: each caller sends its next when it has its answer. */
export async function runFor(durationMs, inFlight, { check, isSound }, nextKey, { inMemory }) {
  const step = inMemory ? CHECKS_PER_READING : 1;
  const latencyNs = createHistogram();
  const startMs = performance.now();
  let checks = 0;
  const caller = async () => {
    for (let nowMs = performance.now(); nowMs < startMs + durationMs; checks += step) {
      for (let i = 0; i < step; i++) {
        const answer = await check(nextKey());
        if (!isSound(answer)) throw unsound(answer);
      }
      const sentMs = nowMs;
      nowMs = performance.now();
      latencyNs.record(Math.ceil(((nowMs - sentMs) * 1e6) / step) || 1);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
  return {
    perSecond: (checks * 1000) / (performance.now() - startMs),
    p99Ms: latencyNs.percentile(99) / 1e6,
  };
}

/** Makes so many checks, untimed. */
export async function runCount(count, { check, isSound }, nextKey) {
  const caller = async () => {
    while (count-- > 0) {
      const answer = await check(nextKey());
      if (!isSound(answer)) throw unsound(answer);
    }
  };
  await Promise.all(Array.from({ length: 64 }, caller));
}
