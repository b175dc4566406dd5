import { deepStrictEqual } from 'node:assert';
import { STRATEGY_NAMES } from '../../core/strategy.js';
import type { Cases } from './trial.js';

/** The tests of the `spend` command, which records a cost whether or not it fits. */
export const SPEND_CASES: Cases = {
  async 'records every cost, and neither starts nor lifts a block'(trial) {
    const charges = STRATEGY_NAMES.map((strategy) => trial.budget(strategy, 5, 60, { blockSeconds: 900 }));
    const { outcomes } = await trial.execute('spend', ...charges.map((charge) => ({ ...charge, cost: 7 })));
    deepStrictEqual(
      outcomes.map(({ fits, remaining }) => ({ fits, remaining })),
      charges.map(() => ({ fits: true, remaining: 0 })),
    );

    for (const charge of charges) {
      await trial.expect('peek', { ...charge, limit: 10 }, { fits: true, remaining: 3 });
      await trial.execute('block', charge);
      await trial.expect('spend', charge, { fits: true, remaining: 0, used: 8 });
      await trial.expect('peek', charge, { fits: false, retryAtMs: 900_000 });
    }
  },

  async 'lets a window forget a debt when it ends'(trial) {
    for (const [strategy, endMs] of [
      ['fixedWindow', 60_000],
      ['slidingWindow', 61_000],
    ] as const) {
      const charge = trial.budget(strategy, 5);
      await trial.at(1000).expect('spend', { ...charge, cost: 3e9 }, { used: 3e9, lapsesAtMs: endMs });
      await trial.at(endMs - 1).expect('consume', charge, { fits: false, used: 3e9, retryAtMs: endMs });
      await trial.at(endMs).expect('consume', charge, { fits: true, remaining: 4 });
    }
  },

  async 'makes a bucket repay a debt at its rate'(trial) {
    const charge = trial.budget('tokenBucket', 1000);
    await trial.consume({ ...charge, cost: 600 });
    await trial.expect('spend', { ...charge, cost: 2400 }, { used: 3000, lapsesAtMs: 180_000 });

    await trial.expect('consume', charge, { fits: false, retryAtMs: 120_060 });
    await trial.at(90_000).expect('peek', charge, { used: 1500 });
    await trial.at(120_059).expect('consume', charge, { fits: false, retryAtMs: 120_060 });
    await trial.at(120_060).expect('consume', charge, { fits: true, used: 1000, lapsesAtMs: 180_060 });
  },

  async "keeps a bucket's debt in tokens, through a refund and a new maximum"(trial) {
    const charge = trial.budget('tokenBucket', 1000);
    const estimate = await trial.consume({ ...charge, cost: 600 });
    await trial.execute('spend', { ...charge, cost: 3000 });
    await trial.refund(estimate);

    await trial.expect('peek', charge, { used: 3000, retryAtMs: 120_060 });
    await trial.expect('consume', { ...charge, limit: 5000 }, { fits: true, remaining: 1999 });
    await trial.expect('spend', { ...charge, limit: 0 }, { used: 3002, lapsesAtMs: 60_000 });
  },

  async 'adds of an earlier cost only what still counts'(trial) {
    const earlier = { cost: 4, lapsesAtMs: trial.startMs + 30_000 };
    for (const strategy of STRATEGY_NAMES) {
      const charge = { ...trial.budget(strategy, 10), ...earlier };
      await trial.at(30_000).expect('spend', charge, { fits: true, remaining: 10, lapsesAtMs: 0 });
    }

    await trial
      .at(20_000)
      .expect('spend', { ...trial.budget('fixedWindow', 10), ...earlier }, { remaining: 6 });
    await trial.expect('spend', { ...trial.budget('tokenBucket', 10), ...earlier }, { remaining: 8 });
  },

  async 'dates an earlier cost in a log, but not before the newest entry'(trial) {
    const charge = trial.budget('slidingWindow', 10);
    const lapsingAt = (ms: number): typeof charge => ({ ...charge, lapsesAtMs: trial.startMs + ms });
    await trial.expect('spend', lapsingAt(5000), { lapsesAtMs: 5000 });
    await trial.expect('spend', lapsingAt(999_000), { lapsesAtMs: 60_000, remaining: 8 });
    await trial.expect('spend', lapsingAt(9000), { lapsesAtMs: 60_000, remaining: 7, risesAtMs: 5000 });
  },
};
