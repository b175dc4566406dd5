import type { LimitCharge } from '../../limiter/charges/charge.js';
import type { Decision } from '../../limiter/charges/decision.js';
import { assertFields, type Cases, type Trial } from './trial.js';

const DAY_SECONDS = 86_400;

/** Consumes at each of the times, and returns the last decision. */
async function lastOf(trial: Trial, charge: LimitCharge, times: readonly number[]): Promise<Decision> {
  let decision!: Decision;
  for (const ms of times) decision = await trial.at(ms).consume(charge);
  return decision;
}

/** Worked examples of each strategy, with numbers that can be checked by hand. */
export const EXAMPLE_CASES: Cases = {
  async 'a fixed window is aligned to the epoch'(trial) {
    const refused = await lastOf(trial, trial.budget('fixedWindow', 2), [10_000, 11_000, 13_000]);
    assertFields(refused, { allowed: false, retryAfterMs: 47_000, resetAtMs: trial.startMs + 60_000 });

    const next = await lastOf(trial, trial.budget('fixedWindow', 2), [59_999, 59_999, 60_000]);
    assertFields(next, { allowed: true, remaining: 1, resetAtMs: trial.startMs + 120_000 });
  },

  async 'a sliding window forgets each request one window later'(trial) {
    const charge = trial.budget('slidingWindow', 2);

    const refused = await lastOf(trial, charge, [10_000, 59_999, 60_000]);
    assertFields(refused, { allowed: false, retryAfterMs: 10_000 });

    const admitted = await trial.at(70_000).consume(charge);
    assertFields(admitted, { allowed: true, remaining: 0, resetAtMs: trial.startMs + 119_999 });
  },

  async 'a token bucket refills continuously, and loses no fraction'(trial) {
    const burst = trial.budget('tokenBucket', 50);
    await trial.consumeAtOnce(50, burst);
    assertFields(await trial.consume(burst), { allowed: false, retryAfterMs: 1200 });

    const thirds = await lastOf(trial, trial.budget('tokenBucket', 3, 1), [0, 0, 0, 334, 667, 999]);
    assertFields(thirds, { allowed: false, retryAfterMs: 1 });
  },

  async 'a token bucket does not refund what has refilled and been spent again'(trial) {
    const charge = trial.budget('tokenBucket', 10);
    const first = await trial.consume({ ...charge, cost: 10 });
    await trial.at(54_000).consume({ ...charge, cost: 9 });

    await trial.refund(first);
    assertFields(await trial.peek(charge), { remaining: 1 });
  },

  async 'a token bucket is exact at the largest sizes'(trial) {
    // This bucket refills one token every 259.2 ms.
    const monthly = trial.budget('tokenBucket', 1e7, 30 * DAY_SECONDS);
    await trial.consume({ ...monthly, cost: 1e7 });
    assertFields(await trial.consume(monthly), { allowed: false, retryAfterMs: 260 });
    assertFields(await trial.consume({ ...monthly, cost: 5 }), { allowed: false, retryAfterMs: 1296 });

    // This bucket refills one token every 31.6224 ms.
    const yearly = trial.budget('tokenBucket', 1e9, 366 * DAY_SECONDS);
    await trial.consume({ ...yearly, cost: 1e9 });
    const almostAll = { ...yearly, cost: 1e9 - 1 };
    assertFields(await trial.consume(almostAll), { retryAfterMs: 366 * DAY_SECONDS * 1000 - 31 });
  },
};
