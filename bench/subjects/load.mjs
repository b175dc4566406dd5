// Closed loads: each of so many callers sends its next check when it has its answer. Both give checks a second.

/** In memory, reading the time after every check would be a good part of its cost. */
const CHECKS_PER_READING = 500;

/** `nextStep` tells a caller how many checks to make before it asks again, or 0 to stop. */
async function run(inFlight, { check, isSound }, nextKey, nextStep) {
  const startMs = performance.now();
  let checks = 0;
  const caller = async () => {
    for (let step = nextStep(); step > 0; step = nextStep()) {
      for (checks += step; step > 0; step--) {
        const answer = await check(nextKey());
        if (!isSound(answer)) throw new Error(`A check was refused or degraded: ${JSON.stringify(answer)}`);
      }
    }
  };
  await Promise.all(Array.from({ length: inFlight }, caller));
  return (checks * 1000) / (performance.now() - startMs);
}

export function runFor(durationMs, inFlight, limiter, nextKey, { inMemory }) {
  const step = inMemory ? CHECKS_PER_READING : 1;
  let endMs; // Set by the first call, so that even a process that is held up makes a check.
  return run(inFlight, limiter, nextKey, () => {
    const nowMs = performance.now();
    return nowMs < (endMs ??= nowMs + durationMs) ? step : 0;
  });
}

export function runCount(count, limiter, nextKey, inFlight = 64) {
  return run(inFlight, limiter, nextKey, () => (count-- > 0 ? 1 : 0));
}
