// One of several processes that spend one budget at a steady rate, whether or not earlier checks have been answered.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { openLimiter } from './limiters.mjs';

const KEY = 'everyone';

export async function open(options) {
  const { check, spent, close } = await openLimiter(options, { logRefusals: false });
  await check('opens the connection');

  async function timeOne() {
    const startMs = performance.now();
    const { allowed, degraded } = await check(KEY);
    assert(!degraded, 'A check was degraded.');
    return allowed ? performance.now() - startMs : [];
  }

  return {
    /** Gives the wait of each check that was admitted. */
    async send(perSecond, count) {
      const startMs = performance.now();
      const waits = [];
      while (waits.length < count) {
        const earlyMs = startMs + (waits.length * 1000) / perSecond - performance.now();
        if (earlyMs > 0) await sleep(earlyMs);
        waits.push(timeOne());
      }
      return (await Promise.all(waits)).flat();
    },
    spent: () => spent(KEY),
    close,
  };
}
