import fc from 'fast-check';
import { emptyState } from '../../src/core/state.js';
import { ALL_STRATEGY_NAMES, STRATEGY_NAMES } from '../../src/core/strategy.js';
import { applyCommand } from '../../src/strategies/apply-command.js';
import { describeWith } from '../support/servers/index.js';
import { connect, type Connection } from '../support/stores.js';

const DAY_MS = 86_400_000;
const START_MS = 1_800_000_000_123;
const SEED = 20_240_229;

const pick = (...values) => fc.constantFrom(...values);
const upTo = (max, min = 0) => fc.integer({ min, max });
const mostly = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 6 }, { arbitrary: rare, weight: 1 });
const anyKind = mostly(pick('consume'), pick('peek', 'refund', 'refund', 'reset', 'block'));

/** Random limits, and random commands on them. `part` is what a command asks of one limit. */
function traces({ limit, part, stepMs, kind = anyKind, limits = 3, steps = 60, minSteps = 0 }) {
  const parts = fc.uniqueArray(fc.record({ of: upTo(limits - 1), ...part }), {
    selector: ({ of }) => of,
    minLength: 1,
  });
  const step = fc.record({ kind, stepMs, parts, undo: fc.nat() });
  return fc.record({
    limits: fc.array(fc.record(limit), { minLength: limits, maxLength: limits }),
    steps: fc.array(step, { minLength: minSteps, maxLength: steps, size: 'max' }),
  });
}

const smallLimit = { strategy: pick(...STRATEGY_NAMES), limit: upTo(6), windowMs: pick(1, 7, 100, 1000) };
const everyKind = fc.oneof(anyKind, anyKind, pick('spend', 'spend', 'refund', 'renew', 'unblock'));
/** For a `spend`: in how long the cost lapses, if it was admitted earlier. */
const lapsesInMs = pick(undefined, undefined, -5, 1, 40, 700);
const hugeCost = fc.oneof(upTo(3), upTo(2 ** 52, 2 ** 50), pick(Number.MAX_SAFE_INTEGER));

const TRACES = {
  'every kind of command, with leases, debts and block steps': traces({
    limit: {
      ...smallLimit,
      strategy: pick(...ALL_STRATEGY_NAMES, 'concurrency'),
      blockMs: pick(0, 30),
      blockStepsMs: pick(undefined, [30, 400, 90]),
      shadow: mostly(pick(false), pick(true)),
    },
    part: { cost: mostly(pick(1), upTo(20)), limit: mostly(pick(undefined), upTo(9)), lapsesInMs },
    stepMs: mostly(pick(0, 0, 1, 3, 33, 100), upTo(1500, -1500)),
    kind: everyKind,
  }),
  'logs that reset after a block': traces({
    limit: {
      ...smallLimit,
      strategy: pick('slidingWindow'),
      blockMs: pick(5, 30),
      resetsAfterBlock: pick(true),
    },
    part: { cost: mostly(pick(1), upTo(3)), lapsesInMs },
    stepMs: mostly(pick(0, 0, 1, 3, 33), upTo(500, -100)),
    kind: everyKind,
  }),
  'many leases': traces({
    limit: { strategy: pick('concurrency'), limit: pick(15, Infinity), windowMs: pick(60, 1000) },
    part: { cost: upTo(3), lapsesInMs },
    stepMs: mostly(upTo(5), upTo(40, -40)),
    kind: pick('consume', 'consume', 'spend', 'renew', 'refund'),
    limits: 1,
  }),
  'calendar periods and logs with a resolution': traces({
    limit: {
      strategy: pick('fixedWindow', 'slidingWindow'),
      limit: pick(3, 9, Infinity),
      windowMs: pick(100, 1000),
      grainMs: pick(7, 50),
      blockMs: pick(0, 0, 30),
    },
    part: { cost: mostly(pick(1), upTo(7)), lapsesInMs, skewMs: mostly(pick(0), pick(0, 90, -2000, 2000)) },
    stepMs: mostly(pick(0, 1, 3, 33), upTo(500, -300)),
    kind: everyKind,
  }),
  'totals up to 2^53': traces({
    limit: {
      strategy: pick(...ALL_STRATEGY_NAMES.filter((name) => name !== 'tokenBucket')),
      limit: pick(1e9, Infinity),
      windowMs: pick(100),
      grainMs: pick(10),
    },
    part: { cost: hugeCost },
    stepMs: pick(0, 7, 33, 60),
    kind: pick('consume', 'spend', 'spend', 'refund'),
  }),
  'buckets deep in debt': traces({
    limit: {
      strategy: pick('tokenBucket'),
      limit: pick(1, 1000, 999_999_937),
      windowMs: pick(7, 30 * DAY_MS),
    },
    part: {
      cost: fc.oneof(upTo(3), upTo(4e9), hugeCost),
      limit: mostly(pick(undefined), upTo(1e9)),
      lapsesInMs,
    },
    stepMs: mostly(upTo(5000), upTo(90 * DAY_MS, -DAY_MS)),
    kind: everyKind,
    steps: 30,
  }),
  'small limits with costs, blocks, shadows, changed maximums and a clock that jumps': traces({
    limit: { ...smallLimit, blockMs: pick(0, 0, 30, 2500), shadow: mostly(pick(false), pick(true)) },
    part: { cost: mostly(pick(1), upTo(7)), limit: mostly(pick(undefined), upTo(9)) },
    stepMs: mostly(pick(0, 0, 1, 3, 33, 100), upTo(1500, -1500)),
  }),
  'buckets whose arithmetic exceeds a double': traces({
    limit: {
      strategy: pick('tokenBucket'),
      limit: fc.oneof(pick(1e9, 999_999_937, 1e7), upTo(1e9, 1)),
      windowMs: fc.oneof(pick(366 * DAY_MS, 30 * DAY_MS), upTo(366 * DAY_MS, 1)),
    },
    part: { cost: fc.oneof(upTo(3), upTo(4e8)), limit: mostly(pick(undefined), upTo(1e9)) },
    stepMs: mostly(upTo(5000), upTo(90 * DAY_MS, -DAY_MS)),
    steps: 30,
  }),
};

const LONG_LOGS = traces({
  limit: { strategy: pick('slidingWindow'), limit: upTo(300, 60), windowMs: upTo(600, 150) },
  part: { cost: mostly(pick(1), mostly(upTo(4), upTo(200))), limit: mostly(pick(undefined), upTo(300)) },
  stepMs: mostly(upTo(3), mostly(pick(1), mostly(upTo(20, -20), upTo(200, -100)))),
  kind: mostly(pick('consume'), pick('peek', 'refund')),
  limits: 1,
  minSteps: 500,
  steps: 700,
});

// A refund across slots cannot bring back all that a charge replaced: an ended block, or an older refill rate.
const ACROSS_SLOTS = traces({
  limit: {
    ...smallLimit,
    strategy: pick(...ALL_STRATEGY_NAMES),
    client: pick('a', 'b', 'c'),
    shadow: mostly(pick(false), pick(true)),
  },
  part: { cost: mostly(pick(1), upTo(7)) },
  kind: everyKind,
  stepMs: pick(0, 0, 1, 3, 33, 100, 1000),
  steps: 40,
});

let runs = 0;
let leases = 0;

/** The fields that only some strategies have. A grain gives a log a resolution, and a window a calendar. */
function featuresOf({ strategy, windowMs, grainMs }, nowMs: number) {
  if (strategy === 'concurrency') return { leaseId: ++leases };
  if (!grainMs) return {};
  if (strategy === 'slidingWindow') return { resolutionMs: grainMs };
  const startMs = nowMs - (nowMs % windowMs) + grainMs;
  return { periodsMs: [-1, 0, 1].map((period) => startMs + period * windowMs) };
}

/** Plays a trace on the TypeScript strategies, as the memory store does. */
function play({ limits, steps }) {
  const run = runs++;
  const states = limits.map(emptyState);
  const refundable: any[][] = [];
  const commands: any[] = [];
  const results: any[] = [];
  let nowMs = START_MS;
  for (const { kind, stepMs, parts, undo } of steps) {
    nowMs += stepMs;
    let charges = parts.map(({ of, cost, limit = limits[of].limit, lapsesInMs, skewMs = 0 }) => ({
      ...{ client: 'client', blockMs: 0, shadow: false, lapsesAtMs: 0, ...limits[of] },
      ...{ of, scope: `${run}:${of}`, cost, limit },
      ...featuresOf(limits[of], nowMs + skewMs),
      ...(kind === 'spend' && lapsesInMs && { lapsesAtMs: nowMs + lapsesInMs, keepsItsTime: undo % 3 > 0 }),
      ...(kind === 'block' && { blockMs: 50 * (cost % 1e9) + 1 }),
    }));
    if (kind === 'refund') [charges] = refundable.splice(-1 - (undo % Math.min(refundable.length, 80)), 1);
    if (kind === 'renew') {
      const held = refundable.flat().filter(({ leaseId }) => leaseId);
      charges = held.length > 0 ? [held[undo % held.length]] : undefined;
    }
    if (!charges) continue;

    const command = { kind, charges, nowMs, abandoned: false };
    const result = applyCommand(
      command,
      charges.map(({ of }) => states[of]),
      nowMs,
    );
    const spent = result.outcomes.flatMap(({ lapsesAtMs }, i) =>
      lapsesAtMs ? { ...charges[i], lapsesAtMs } : [],
    );
    if (spent.length > 0) refundable.push(spent);
    commands.push(command);
    results.push(result);
  }
  return { commands, results };
}

describe.each([
  ['redis', 'ioredis'],
  ['valkey', 'redis'],
  ['redisCluster', 'ioredisCluster'],
] as const)('%s', (name, target) => {
  describeWith(name, `through ${target}, answers as the strategies in memory do`, (server) => {
    let connection: Connection;
    beforeAll(async () => {
      connection = await connect(target, server().url);
    });
    afterAll(() => connection.close());

    // All commands are submitted at once, so they must also be applied in that order.
    const agreeOn = (arbitrary, numRuns) =>
      fc.assert(
        fc.asyncProperty(arbitrary, async (trace: any) => {
          const { commands, results } = play(trace);
          expect(await Promise.all(commands.map((command) => connection.store.execute(command)))).toEqual(
            results,
          );
        }),
        { seed: SEED + name.length, numRuns },
      );

    it.each(Object.entries(TRACES))('on %s', (_, arbitrary) => agreeOn(arbitrary, 200));

    it('on long sliding logs', () => agreeOn(LONG_LOGS, 20));

    it('on commands that span clients', () => agreeOn(ACROSS_SLOTS, 100));
  });
});
