import { deepStrictEqual } from 'node:assert';
import fc from 'fast-check';
import { emptyState, expiresAtMs } from '../../src/core/state.js';
import type { Charge, CommandKind, Outcome } from '../../src/core/store.js';
import { parseState, serializeState } from '../../src/stores/state-codec.js';
import { applyCommand } from '../../src/strategies/apply-command.js';
import { NaiveBlocks, NaiveBudget, NaivePlaces } from './naive-model.js';

const START_MS = Date.UTC(2030, 0, 1);
const DAY_MS = 86_400_000;
const PERIODS_MS = Array.from({ length: 200 }, (_, i) => START_MS + i * 700 + ((i * i) % 500));

const between = (min: number, max: number) => fc.integer({ min, max });
const largeUpTo = (max: number) => fc.noBias(fc.bigInt(1n, BigInt(max))).map(Number);
const chargeOf = (terms): Charge => ({
  scope: 's',
  client: 'a',
  cost: 1,
  blockMs: 0,
  shadow: false,
  lapsesAtMs: 0,
  ...terms,
});

/** One budget, on which commands are run. */
function budget(rule, state = emptyState()) {
  const run = (kind: CommandKind, nowMs: number, terms = {}): Outcome =>
    applyCommand(
      { kind, charges: [chargeOf({ ...rule, ...terms })], nowMs, abandoned: false },
      [state],
      nowMs,
    ).outcomes[0];
  return { state, run };
}

/** What the definitions say of one limit, blocks included. */
class NaiveLimit {
  private readonly counter: NaiveBudget | NaivePlaces;
  readonly blocks: NaiveBlocks;
  /** Whether the client has been blocked since it was last admitted. */
  hasServedBlock = false;

  constructor(private readonly rule) {
    const { strategy, limit, windowMs } = rule;
    this.counter =
      strategy === 'concurrency'
        ? new NaivePlaces(windowMs)
        : new NaiveBudget(strategy, limit, windowMs, rule);
    this.blocks = new NaiveBlocks(rule.blockStepsMs ?? [rule.blockMs]);
  }

  fits(cost: number, nowMs: number): boolean {
    return !this.blocks.endMs(nowMs) && this.counter.usedAt(nowMs) + cost <= this.rule.limit;
  }

  spend(cost: number, nowMs: number, leaseId: number) {
    return this.counter.spend(cost, nowMs, leaseId);
  }

  renew(leaseId: number, nowMs: number): boolean {
    return (this.counter as NaivePlaces).renew(leaseId, nowMs);
  }

  outcome(fits: boolean, nowMs: number, refusedCost?: number, hasSpent = false): Outcome {
    const { counter, rule } = this;
    const isPlace = counter instanceof NaivePlaces;
    const used = counter.usedAt(nowMs);
    const fallsTo = (units: number) =>
      isPlace || units < 0 || used <= units ? 0 : counter.firstTimeUsing(units, nowMs);
    const blockEndMs = this.blocks.endMs(nowMs);
    return {
      fits,
      used,
      remaining: blockEndMs ? 0 : Math.max(0, rule.limit - used),
      risesAtMs: blockEndMs || fallsTo(Math.min(used, rule.limit) - 1),
      retryAtMs:
        refusedCost === undefined
          ? 0
          : Math.max(blockEndMs, isPlace ? nowMs + 1000 : fallsTo(rule.limit - refusedCost)),
      lapsesAtMs: !hasSpent ? 0 : isPlace ? nowMs + rule.windowMs : fallsTo(0),
    };
  }
}

/** Plays steps on the strategies and on the model. `keep` stands for what a store does between commands. */
function compare(rule, steps, keep) {
  let model = new NaiveLimit(rule);
  let state = emptyState();
  let nowMs = START_MS;
  let receipts: { terms; undo(nowMs: number): void }[] = [];

  steps.forEach(({ pauseMs, cost, kind }, step) => {
    nowMs += pauseMs;
    const { run } = budget(rule, (state = keep(state, nowMs)));
    const terms = { cost, leaseId: step + 1 };
    // How long an idle budget is remembered is the state's own affair: the model is told when it is new again.
    if (nowMs >= state.untilMs && !model.blocks.endMs(nowMs)) model.hasServedBlock = false;

    if (kind === 'refund') {
      const [receipt] = receipts.splice(-1 - (cost % 3), 1);
      receipt?.undo(nowMs);
      if (receipt) run('refund', nowMs, receipt.terms);
    } else if (kind === 'renew') {
      const receipt = receipts.at(-1 - (cost % 3));
      if (!receipt || rule.strategy !== 'concurrency') return;
      const isHeld = model.renew(receipt.terms.leaseId, nowMs);
      deepStrictEqual(run('renew', nowMs, receipt.terms), model.outcome(isHeld, nowMs, undefined, isHeld));
    } else if (kind === 'reset') {
      [model, receipts] = [new NaiveLimit(rule), []];
      run('reset', nowMs);
    } else if (kind === 'block') {
      model.blocks.impose(nowMs, 300);
      model.hasServedBlock = true;
      run('block', nowMs, { blockMs: 300 });
    } else if (kind === 'unblock') {
      model.blocks.lift(nowMs);
      run('unblock', nowMs);
    } else {
      const outcome = run(kind, nowMs, terms);
      const fits = kind === 'spend' || model.fits(cost, nowMs);
      const spends = fits && kind !== 'peek' && cost > 0;
      if (spends) {
        const undo = model.spend(cost, nowMs, terms.leaseId);
        receipts.push({ terms: { ...terms, lapsesAtMs: outcome.lapsesAtMs }, undo });
      }
      if (kind === 'consume' && spends) model.hasServedBlock = false;
      if (kind === 'consume' && !fits && rule.blockMs > 0 && !model.hasServedBlock) {
        model.blocks.earn(nowMs);
        model.hasServedBlock = true;
      }
      deepStrictEqual(outcome, model.outcome(fits, nowMs, fits ? undefined : cost, spends));
    }
  });
}

const KINDS = ['peek', 'spend', 'spend', 'refund', 'refund', 'renew', 'renew', 'block', 'unblock', 'reset'];
const stepsOf = (pauseMs, cost) =>
  fc.array(
    fc.record({ pauseMs, cost, kind: fc.noBias(fc.constantFrom(...KINDS, ...Array(12).fill('consume'))) }),
    {
      maxLength: 50,
      size: 'max',
    },
  );
const smallSteps = stepsOf(fc.oneof(between(0, 3), between(0, 700)), fc.oneof(between(1, 2), between(0, 15)));

const limit = between(1, 8);
const anyLimit = fc.oneof({ arbitrary: limit, weight: 5 }, { arbitrary: fc.constant(Infinity), weight: 1 });
const blocking = fc.constantFrom(
  { blockMs: 0 },
  { blockMs: 400 },
  { blockMs: 100, blockStepsMs: [100, 900, 300] },
);
const ruleOf = (strategy: string, fields) =>
  fc
    .tuple(fc.record({ windowMs: between(1, 2000), ...fields }), blocking)
    .map(([rule, blocks]) => ({ strategy, ...rule, ...blocks }));

const inMemory = (state) => state;
const asTextUntilExpiry = (state, nowMs) =>
  nowMs < expiresAtMs(state) ? parseState(serializeState(state)) : emptyState();

describe('commands answer as a naive model does', () => {
  it.each([
    ['a fixed window', ruleOf('fixedWindow', { limit: anyLimit }), smallSteps],
    [
      'a calendar',
      ruleOf('fixedWindow', { limit: anyLimit, periodsMs: fc.constant(PERIODS_MS) }),
      smallSteps,
    ],
    ['an exact log', ruleOf('slidingWindow', { limit }), smallSteps],
    [
      'a log with a resolution',
      ruleOf('slidingWindow', { limit: anyLimit, resolutionMs: between(1, 500) }),
      smallSteps,
    ],
    ['a bucket', ruleOf('tokenBucket', { limit }), smallSteps],
    ['places', ruleOf('concurrency', { limit: anyLimit }), smallSteps],
    [
      'a bucket whose arithmetic exceeds a double',
      ruleOf('tokenBucket', { limit: largeUpTo(5e8).map((n) => n + 5e8), windowMs: largeUpTo(366 * DAY_MS) }),
      stepsOf(fc.oneof(between(0, 100), largeUpTo(90 * DAY_MS)), fc.oneof(between(1, 3), largeUpTo(2e9))),
    ],
  ])('for %s', (_, rule, steps) => {
    const property = fc.property(rule, steps, fc.constantFrom(inMemory, asTextUntilExpiry), compare);
    fc.assert(property, { seed: 14, numRuns: steps === smallSteps ? 200 : 60 });
  });
});

it('keeps a log with a resolution short, and admits at most the maximum in any window', () => {
  const pauses = fc.array(between(0, 40), { minLength: 200, maxLength: 200 });
  const property = fc.property(between(1, 30), between(1, 20), pauses, (resolutionMs, ticks, pausesMs) => {
    const windowMs = resolutionMs * ticks;
    const { state, run } = budget({ strategy: 'slidingWindow', limit: 25, windowMs, resolutionMs });
    const admittedMs: number[] = [];
    let nowMs = START_MS;
    for (const pauseMs of pausesMs) {
      if (run('consume', (nowMs += pauseMs)).fits) admittedMs.push(nowMs);
      if (state.log!.length / 2 > ticks + 1 || admittedMs.at(-26)! > nowMs - windowMs) return false;
    }
    return true;
  });

  fc.assert(property, { seed: 12, numRuns: 100 });
});

it('counts no lapsed entry again when the clock steps back after a spend dated earlier', () => {
  const { run } = budget({ strategy: 'slidingWindow', limit: 100, windowMs: 1000 });
  for (let ms = 0; ms < 40; ms++) run('consume', START_MS + ms);

  run('spend', START_MS + 1001, { lapsesAtMs: START_MS + 1100 });

  expect(run('peek', START_MS + 500).used).toBe(39);
});

it('ends a block for good with a charge, so that the next excess earns another', () => {
  const { state, run } = budget({ strategy: 'fixedWindow', limit: 2, windowMs: 60_000, blockMs: 1000 });
  run('consume', START_MS);
  run('consume', START_MS, { cost: 2 });

  expect(run('consume', START_MS + 1000).fits).toBe(true);
  expect(state.blockedUntilMs).toBe(0);
  expect(run('consume', START_MS + 1000).risesAtMs).toBe(START_MS + 2000);
});

it('forgets the greatest debt after about a century', () => {
  const { state, run } = budget({ strategy: 'tokenBucket', limit: 1, windowMs: 366 * DAY_MS });
  run('spend', START_MS, { cost: Number.MAX_SAFE_INTEGER });

  expect(run('spend', START_MS, { cost: 5 }).used).toBe(Number.MAX_SAFE_INTEGER);
  expect(run('consume', START_MS).retryAtMs).toBe(START_MS + 101 * 366 * DAY_MS);
  expect(parseState(serializeState(state))).toEqual(state);
});
