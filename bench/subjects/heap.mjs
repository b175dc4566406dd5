// A memory store that meets each client once. Keys are made on the spot, so the store pays for keeping them.
import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { heapBytes } from './heap-bytes.mjs';
import { openLimiter } from './limiters.mjs';
import { runCount, runFor } from './load.mjs';

/** About what one turn of a busy server's event loop handles. */
const CHECKS_PER_TURN = 100;

/** The longest turn of the event loop, whatever held it: our work, garbage collection or the system. */
async function longestTurnMs(durationMs, work) {
  let longestMs = 0;
  const endMs = performance.now() + durationMs;
  for (let startMs = performance.now(); startMs < endMs;) {
    await work?.();
    await setImmediate();
    const nowMs = performance.now();
    longestMs = Math.max(longestMs, nowMs - startMs);
    startMs = nowMs;
  }
  return longestMs;
}

export async function open(options) {
  let skippedMs = 0;
  const limiter = await openLimiter(options, {
    maxKeys: options.maxKeys,
    clock: () => Date.now() + skippedMs,
  });
  let clients = 0;
  const nextKey = () => `user:${clients++}`;
  await runCount(1, limiter, nextKey);
  const emptyBytes = heapBytes();

  return {
    add: (count) => runCount(count, limiter, nextKey),
    bytes: () => heapBytes() - emptyBytes,
    flood: (durationMs) => runFor(durationMs, 1, limiter, nextKey, { inMemory: true }),
    longestTurnInFlood: (durationMs) =>
      longestTurnMs(durationMs, () => runCount(CHECKS_PER_TURN, limiter, nextKey)),
    longestTurnInSweep(durationMs) {
      skippedMs += 2 * options.limit.windowSeconds * 1000;
      return longestTurnMs(durationMs);
    },
    verify: async () => assert.equal(await limiter.spent(`user:${clients - 1}`), 1),
  };
}
