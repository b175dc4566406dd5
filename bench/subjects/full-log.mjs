// One client whose sliding log stays full: each millisecond, one entry lapses and a check adds another.
import assert from 'node:assert/strict';
import { ours } from '../contestants.mjs';
import { openLimiter } from './limiters.mjs';
import { runCount, runFor } from './load.mjs';

export async function open({ place, entries }) {
  let nowMs = Date.now();
  const limit = { maxRequests: entries, windowSeconds: entries / 1000 };
  const limiter = await openLimiter(
    { contestant: ours('slidingWindow'), place, limit },
    { clock: () => nowMs },
  );
  const nextKey = () => {
    nowMs++;
    return 'user';
  };
  await runCount(entries, limiter, nextKey);
  const whileFull = {
    ...limiter,
    isSound: (decision) => limiter.isSound(decision) && decision.remaining === 0,
  };

  return {
    run: (durationMs) => runFor(durationMs, 1, whileFull, nextKey, { inMemory: place.store === 'memory' }),
    verify: async () => assert.equal(await limiter.spent('user'), entries),
  };
}
