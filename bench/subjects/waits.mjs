// Sends checks at a steady rate, whether or not they are answered, and times each.
import { setTimeout as delay } from 'node:timers/promises';
import { openLimiter } from './limiters.mjs';

const PAUSE_MS = 10;

export async function open(options) {
  const { check } = await openLimiter(options);
  await check('opens the store');
  const waits = [];

  async function timeOne(key) {
    const startMs = performance.now();
    await check(key);
    return performance.now() - startMs;
  }

  return {
    async send(durationMs) {
      for (const endMs = performance.now() + durationMs; performance.now() < endMs; await delay(PAUSE_MS))
        waits.push(timeOne(`user:${waits.length}`));
    },
    /** How long each check took, once all have been answered. */
    waits: () => Promise.all(waits),
  };
}
