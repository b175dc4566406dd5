import { deepStrictEqual, strictEqual } from 'node:assert';
import type { RateLimitStrategy } from '../../core/strategy.js';
import { assertFields, countAdmitted, type Trial } from './trial.js';

/**
 * The tests of a single budget, which are run for each strategy. Windows are a minute long unless a test says
 * otherwise.
 */
export const BUDGET_CASES: Record<string, (trial: Trial, strategy: RateLimitStrategy) => Promise<void>> = {
  async 'hands out each unit once to requests that arrive together, over 30 days'(trial, strategy) {
    const decisions = await trial.consumeAtOnce(20, trial.budget(strategy, 3, 30 * 86_400));
    const left = decisions.filter(({ allowed }) => allowed).map(({ remaining }) => remaining);
    deepStrictEqual(left.sort(), [0, 1, 2]);
  },

  async 'admits a retry exactly when it said'(trial, strategy) {
    const charge = { ...trial.budget(strategy, 7), cost: 3 };
    await trial.at(1234).consume(charge);
    await trial.at(2345).consume(charge);
    const { retryAfterMs } = await trial.at(3456).consume(charge);

    assertFields(await trial.at(3455 + retryAfterMs).consume(charge), { allowed: false, retryAfterMs: 1 });
    assertFields(await trial.at(3456 + retryAfterMs).consume(charge), { allowed: true, retryAfterMs: 0 });
  },

  async 'spends nothing on a refusal or a peek'(trial, strategy) {
    const charge = trial.budget(strategy, 10);
    assertFields(await trial.peek(charge), { allowed: true, remaining: 10, resetAtMs: trial.startMs });
    await trial.consume({ ...charge, cost: 8 });

    assertFields(await trial.consume({ ...charge, cost: 5 }), { allowed: false, remaining: 2 });
    assertFields(await trial.peek({ ...charge, cost: 5 }), { allowed: false, remaining: 2 });
    assertFields(await trial.consume({ ...charge, cost: 11 }), { allowed: false, retryAfterMs: 60_000 });
    assertFields(await trial.consume({ ...charge, limit: 0 }), { allowed: false, retryAfterMs: 60_000 });
    assertFields(await trial.consume({ ...charge, cost: 2 }), { allowed: true, remaining: 0 });
  },

  async 'refunds, but never into a later window'(trial, strategy) {
    const charge = { ...trial.budget(strategy, 5), cost: 2 };
    const first = await trial.consume(charge);
    await trial.refund(await trial.consume(charge));
    assertFields(await trial.peek(charge), { remaining: 3 });

    await trial.at(60_000).consume(charge);
    await trial.refund(first);
    assertFields(await trial.peek(charge), { remaining: 3 });
  },

  async 'blocks from the first refusal, and ends the block on time'(trial, strategy) {
    const charge = trial.budget(strategy, 1, 60, { blockSeconds: 300 });
    await trial.consume(charge);

    assertFields(await trial.at(1000).consume(charge), { allowed: false, retryAfterMs: 300_000 });
    assertFields(await trial.at(300_999).consume(charge), {
      allowed: false,
      remaining: 0,
      retryAfterMs: 1,
    });
    assertFields(await trial.at(301_000).consume(charge), { allowed: true });
  },

  async 'blocks on command, until a reset'(trial, strategy) {
    const charge = trial.budget(strategy, 3);
    await trial.consume(charge);
    await trial.execute('block', { ...charge, blockMs: 90_000 });
    await trial.execute('block', { ...charge, blockMs: 10 });
    assertFields(await trial.consume(charge), { allowed: false, retryAfterMs: 90_000 });

    await trial.execute('reset', charge);
    assertFields(await trial.consume(charge), { allowed: true, remaining: 2 });
  },

  async 'keeps what was spent when the maximum changes'(trial, strategy) {
    const charge = trial.budget(strategy, 5);
    await trial.consume({ ...charge, cost: 4 });

    assertFields(await trial.consume({ ...charge, limit: 3 }), { allowed: false, remaining: 0 });
    assertFields(await trial.consume({ ...charge, limit: 10 }), { allowed: true, remaining: 5 });
  },

  async 'grants nothing when the clock steps back'(trial, strategy) {
    const charge = trial.budget(strategy, 3);
    await trial.at(130_000).consume({ ...charge, cost: 2 });

    strictEqual(countAdmitted(await trial.at(10_000).consumeAtOnce(3, charge)), 1);
    strictEqual(countAdmitted(await trial.at(130_000).consumeAtOnce(3, charge)), 0);
  },
};
