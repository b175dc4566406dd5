import { deepStrictEqual } from 'node:assert';
import type { StoreFeature } from '../../core/store.js';
import { STRATEGY_NAMES } from '../../core/strategy.js';
import { CONCURRENCY_CASES } from './concurrency-cases.js';
import { SPEND_CASES } from './spend-cases.js';
import type { Cases } from './trial.js';

const { MAX_SAFE_INTEGER } = Number;

const USAGE_CASES: Cases = {
  async 'reports what counts, in a block and over the maximum'(trial) {
    for (const strategy of STRATEGY_NAMES) {
      const charge = trial.budget(strategy, 5);
      await trial.expect('peek', charge, { used: 0 });
      await trial.expect('consume', { ...charge, cost: 4 }, { used: 4, remaining: 1 });
      await trial.expect('consume', { ...charge, limit: 2, blockMs: 9000 }, { fits: false, used: 4 });
      await trial.expect('peek', charge, { fits: false, used: 4, remaining: 0 });
    }
  },

  async 'counts with no maximum, past 2^31 and up to 2^53 - 1'(trial) {
    const charge = { ...trial.budget('fixedWindow', 1), limit: Infinity };
    await trial.expect('consume', { ...charge, cost: 2 ** 31 - 1 }, { fits: true, remaining: Infinity });
    await trial.expect('consume', charge, { used: 2 ** 31, risesAtMs: 60_000 });
    await trial.expect('consume', { ...charge, cost: 2 ** 52 + 1 }, { used: 2 ** 52 + 2 ** 31 + 1 });
    await trial.expect('consume', { ...charge, cost: MAX_SAFE_INTEGER }, { fits: true });
    await trial.expect('peek', charge, { fits: true, used: MAX_SAFE_INTEGER });

    await trial.execute('block', { ...charge, blockMs: 1000 });
    await trial.expect('consume', charge, { fits: false, remaining: 0, retryAtMs: 1000 });
  },
};

const UNBLOCK_CASES: Cases = {
  async 'ends a block and keeps what was spent'(trial) {
    for (const strategy of STRATEGY_NAMES) {
      const charge = trial.budget(strategy, 5, 3600, { blockSeconds: 9000 });
      await trial.at(0).consume({ ...charge, cost: 4 });
      await trial.expect('consume', { ...charge, cost: 2 }, { retryAtMs: 9_000_000 });

      deepStrictEqual((await trial.at(1000).execute('unblock', charge)).outcomes, []);
      await trial.expect('consume', { ...charge, cost: 2 }, { fits: false, remaining: 1 });
      await trial.expect('consume', charge, { fits: true, remaining: 0 });
    }
  },

  async 'leaves a client that is not blocked to earn its block'(trial) {
    const charge = trial.budget('fixedWindow', 1, 60, { blockSeconds: 90 });
    await trial.consume(charge);
    await trial.execute('unblock', charge);
    await trial.expect('consume', charge, { retryAtMs: 90_000 });
  },
};

const RESOLUTION_CASES: Cases = {
  async 'lets an entry lapse at the next multiple, and never early'(trial) {
    const charge = { ...trial.budget('slidingWindow', 3), resolutionMs: 10_000 };
    await trial.at(0).expect('consume', charge, { lapsesAtMs: 60_000 });
    await trial.at(1).expect('consume', charge, { lapsesAtMs: 70_000 });
    await trial.at(59_999).expect('consume', charge, { lapsesAtMs: 120_000, remaining: 0 });

    await trial.expect('consume', charge, { fits: false, retryAtMs: 60_000 });
    await trial.at(60_001).expect('consume', charge, { lapsesAtMs: 130_000, remaining: 0 });
    await trial.at(69_999).expect('consume', charge, { fits: false, retryAtMs: 70_000 });
    await trial.at(70_000).expect('consume', charge, { fits: true });
  },

  async 'refunds part of a shared entry, at a maximum of 10^9'(trial) {
    const charge = { ...trial.budget('slidingWindow', 1), limit: 1e9, cost: 4e8, resolutionMs: 1000 };
    const { lapsesAtMs } = await trial.at(1).expect('consume', charge, { remaining: 6e8 });
    await trial.at(1000).expect('consume', charge, { remaining: 2e8, lapsesAtMs: 61_000 });

    await trial.execute('refund', { ...charge, lapsesAtMs });
    await trial.expect('peek', charge, { remaining: 6e8, risesAtMs: 61_000 });
  },

  async 'stays exact when all that it ever counted passes 2^53'(trial) {
    if (!trial.offers('usage')) return;
    const cost = 2 ** 52 - 1;
    const charge = { ...trial.budget('slidingWindow', 1), limit: Infinity, cost, resolutionMs: 1000 };
    await trial.consume(charge);
    for (let step = 1; step < 6; step++)
      await trial.at(step * 30_000).expect('consume', charge, { used: 2 * cost });
    await trial.at(180_000).expect('peek', charge, { used: cost });
  },
};

const CALENDAR_CASES: Cases = {
  async 'ends a period at its boundary, and a stored one at its own'(trial) {
    const boundaries = (...times: number[]): number[] => times.map((ms) => trial.startMs + ms);
    const charge = { ...trial.budget('fixedWindow', 1), periodsMs: boundaries(-500, 7000, 9000, 40_000) };
    await trial.expect('consume', charge, { lapsesAtMs: 7000 });
    await trial.at(7000).expect('consume', charge, { fits: true, lapsesAtMs: 9000 });

    const moved = { ...charge, periodsMs: boundaries(0, 8000, 30_000) };
    await trial.at(8999).expect('consume', moved, { fits: false, retryAtMs: 9000 });
    await trial.at(9000).expect('consume', moved, { fits: true, lapsesAtMs: 30_000 });
  },

  async 'continues a stored period with one that lies mostly within it'(trial) {
    const budget = trial.budget('fixedWindow', 3);
    const shiftedBy = (shiftMs: number): typeof budget => ({
      ...budget,
      periodsMs: [-60_000, 0, 60_000, 120_000].map((ms) => trial.startMs + ms + shiftMs),
    });
    await trial.at(1000).expect('consume', shiftedBy(0), { lapsesAtMs: 60_000 });

    // Skip the rest for a store that keeps the stored end when the boundaries shift. That is allowed, although
    // a changed anchor then starts a new quota early.
    if ((await trial.peek(shiftedBy(29_999))).resetAtMs === trial.startMs + 60_000) return;

    // Shifting the boundaries extends the period. Shifting them back before its original end restores that end.
    const { lapsesAtMs } = await trial.expect('consume', shiftedBy(29_999), { lapsesAtMs: 89_999 });
    await trial.expect('peek', shiftedBy(0), { remaining: 1, risesAtMs: 60_000 });
    await trial.expect('peek', shiftedBy(30_000), { remaining: 1, risesAtMs: 60_000 });

    await trial.expect('consume', { ...shiftedBy(0), cost: 2 }, { retryAtMs: 60_000 });
    await trial.execute('refund', { ...shiftedBy(29_999), lapsesAtMs });

    await trial.at(70_000).expect('peek', shiftedBy(20_000), { remaining: 2, risesAtMs: 80_000 });
    await trial.expect('peek', shiftedBy(0), { remaining: 3 });
    await trial.expect('consume', shiftedBy(20_000), { remaining: 1, lapsesAtMs: 80_000 });
    await trial.at(80_000).expect('consume', { ...shiftedBy(45_000), cost: 2 }, { retryAtMs: 105_000 });
    // The refusal above moved the stored end into the second half of this shifted period, so the budget is
    // extended again.
    await trial.at(110_000).expect('consume', shiftedBy(59_000), { remaining: 0, lapsesAtMs: 119_000 });
    await trial.at(119_000).expect('consume', shiftedBy(59_000), { remaining: 2, lapsesAtMs: 179_000 });
  },

  async 'changes nothing when its time is outside the periods'(trial) {
    const other = trial.budget('tokenBucket', 5, 60, { blockSeconds: 90 });
    const periodsMs = [trial.startMs + 1000, trial.startMs + 2000];
    const charge = { ...trial.budget('fixedWindow', 5, 60, { blockSeconds: 90 }), periodsMs };
    for (const ms of [999, 2000]) {
      for (const kind of trial.offers('spend')
        ? (['consume', 'peek', 'spend'] as const)
        : (['consume', 'peek'] as const)) {
        const { nowMs, outcomes } = await trial.at(ms).execute(kind, other, charge);
        deepStrictEqual([nowMs, ...outcomes.map(({ fits }) => fits)], [trial.clock.now(), false, false]);
      }
    }

    await trial.at(1999).expect('peek', other, { fits: true, remaining: 5 });
    await trial.expect('peek', charge, { fits: true, remaining: 5 });
  },
};

const BLOCK_STEP_CASES: Cases = {
  async 'takes each step in turn, repeats the last, and starts over'(trial) {
    for (const strategy of STRATEGY_NAMES) {
      const charge = { ...trial.budget(strategy, 1, 1), blockMs: 2000, blockStepsMs: [2000, 9000, 5000] };
      let nowMs = 0;
      const offend = async (pauseMs: number, blockMs: number): Promise<void> => {
        await trial.at((nowMs += pauseMs)).expect('consume', charge, { fits: true });
        await trial.expect('consume', charge, { fits: false, retryAtMs: (nowMs += blockMs) });
        await trial.at(nowMs - 1).expect('consume', charge, { fits: false, retryAtMs: nowMs });
      };
      for (const blockMs of [2000, 9000, 5000, 5000]) await offend(0, blockMs);
      await offend(8999, 5000);
      await offend(9000, 2000);

      await trial.execute('reset', charge);
      await offend(0, 2000);
    }
  },

  async 'takes no step for a peek, a block on command, or a blockMs of 0'(trial) {
    const charge = { ...trial.budget('fixedWindow', 1, 1), blockMs: 2000, blockStepsMs: [2000, 9000] };
    await trial.execute('block', { ...charge, blockMs: 1000 });
    await trial.at(1000).consume(charge);
    await trial.expect('peek', charge, { retryAtMs: 2000 });
    await trial.expect('consume', { ...charge, blockMs: 0 }, { retryAtMs: 2000 });
    await trial.expect('consume', charge, { retryAtMs: 3000 });
  },

  async 'remembers the steps from the end of a block that was made longer'(trial) {
    const charge = { ...trial.budget('fixedWindow', 1, 1), blockMs: 2000, blockStepsMs: [2000, 9000] };
    await trial.consumeAtOnce(2, charge);
    await trial.execute('block', { ...charge, blockMs: 50_000 });

    await trial.at(58_000).consume(charge);
    await trial.expect('consume', charge, { retryAtMs: 67_000 });
  },
};

/** For each optional feature, the tests that a store which declares it must pass. */
export const FEATURE_CASES: Record<StoreFeature, Cases> = {
  usage: USAGE_CASES,
  spend: SPEND_CASES,
  unblock: UNBLOCK_CASES,
  resolution: RESOLUTION_CASES,
  calendar: CALENDAR_CASES,
  concurrency: CONCURRENCY_CASES,
  blockSteps: BLOCK_STEP_CASES,
};
