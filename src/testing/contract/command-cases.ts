import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import type { Charge, StoreResult } from '../../core/store.js';
import { STRATEGY_NAMES } from '../../core/strategy.js';
import { assertFields, type Cases, countAdmitted, type Trial } from './trial.js';

/**
 * Client keys that a store must keep apart, although a collation, a length limit or an encoding could merge
 * them. Some also contain characters that are special in queries.
 */
const AWKWARD_KEYS = [
  ...['abc', 'Abc', 'abc ', 'ábc', 'a\u0301bc', '', ' ', 'a', 'a\0', '\ud800', '\ud801', '😀', '😁'],
  ...["'; --", '%', '{a}', '__proto__', `${'k'.repeat(10_000)}1`, `${'k'.repeat(10_000)}2`],
];

/** The tests that involve several budgets: a command is atomic, and different budgets never affect each other. */
export const COMMAND_CASES: Cases = {
  async 'charges several limits together or not at all'(trial) {
    const burst = trial.budget('tokenBucket', 10, 1);
    const daily = trial.budget('fixedWindow', 1000, 86_400);

    const decisions = await Promise.all([
      trial.consumeAtOnce(25, burst, daily),
      trial.consumeAtOnce(25, daily, burst),
    ]);

    strictEqual(countAdmitted(decisions.flat()), 10);
    assertFields(await trial.peek(daily), { remaining: 990 });
  },

  async 'does so for limits on different clients'(trial) {
    const perAddress = trial.budget('slidingWindow', 5);
    const perAccount = { ...trial.budget('fixedWindow', 1), client: 'b' };
    await trial.consume(perAddress, perAccount);

    assertFields(await trial.consume(perAddress, perAccount), { allowed: false, limit: 1 });
    assertFields(await trial.peek(perAddress), { remaining: 4 });
  },

  async 'keeps apart the budgets of commands that arrive together'(trial) {
    const budgets = [1, 3, 4, 50].map((maximum) => trial.budget('fixedWindow', maximum, 10 * maximum));
    const admitted = (): Promise<number[]> =>
      Promise.all(budgets.map((charge) => trial.consumeAtOnce(2, charge).then(countAdmitted)));

    deepStrictEqual(await admitted(), [1, 2, 2, 2]);
    deepStrictEqual(await admitted(), [0, 1, 2, 2]);
    trial.at(30_000);
    deepStrictEqual(await admitted(), [1, 2, 0, 2]);
    assertFields(await trial.peek(budgets[3]), { remaining: 44 });
  },

  async 'takes 16 limits in a command'(trial) {
    const charges = Array.from({ length: 16 }, (_, i) => trial.budget(STRATEGY_NAMES[i % 3], i + 1));
    await trial.consume(...charges);

    const { limits } = await trial.consume(...charges);
    deepStrictEqual(
      limits.map(({ remaining }) => remaining),
      [...charges.keys()],
    );
  },

  async 'counts a shadow limit, which refuses nothing'(trial) {
    const enforced = trial.budget('fixedWindow', 5);
    const shadow = trial.budget('fixedWindow', 1, 60, { shadow: true });
    await trial.consume(enforced, shadow);

    const decision = await trial.consume(enforced, shadow);
    assertFields(decision, { allowed: true, remaining: 3 });
    strictEqual(decision.limits[1].allowed, false);
  },

  async 'gives every string a budget of its own'(trial) {
    const charge = trial.budget('fixedWindow', 1);
    const consumeAll = (): Promise<number> =>
      Promise.all(AWKWARD_KEYS.map((client) => trial.consume({ ...charge, client }))).then(countAdmitted);

    strictEqual(await consumeAll(), AWKWARD_KEYS.length);
    strictEqual(await consumeAll(), 0);
  },
};

/** Tests that a store which was opened without an app's `clock` uses its own time. */
export async function readOwnClock(trial: Trial): Promise<void> {
  const consume = (charge: Charge): Promise<StoreResult> =>
    trial.store.execute({ kind: 'consume', charges: [charge], nowMs: undefined, abandoned: false });
  const hourly = trial.budget('slidingWindow', 1, 3600);
  const first = await consume(hourly);
  const second = await consume(hourly);

  const isUnixMs = Number.isInteger(first.nowMs) && Math.abs(first.nowMs - Date.now()) < 600_000;
  ok(isUnixMs, `The store's time is ${first.nowMs}, and this machine's ${Date.now()}.`);
  strictEqual(second.outcomes[0].retryAtMs, first.nowMs + 3_600_000);

  if (!trial.offers('calendar')) return;
  const periodsMs = [-2, -1, 1, 2].map((hours) => first.nowMs + hours * 3_600_000);
  const { outcomes } = await consume({ ...trial.budget('fixedWindow', 1, 7200), periodsMs });
  strictEqual(outcomes[0].lapsesAtMs, periodsMs[2]);
}
