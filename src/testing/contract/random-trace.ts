import { deepStrictEqual } from 'node:assert';
import { digest } from '../../core/digest.js';
import { emptyState } from '../../core/state.js';
import { type CommandKind, COMMANDS, type Outcome, type StoreFeature } from '../../core/store.js';
import { STRATEGY_NAMES, takesPlace } from '../../core/strategy.js';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { Trial } from './trial.js';

const STEPS = 300;
const STEPS_FOR_A_FEATURE = 50;
const PAUSES_MS = [0, 0, 0, 1, 33, 250, 999, 1000, 4321];
const COSTS = [0, 1, 1, 1, 2, 3, 5];
const PERIOD_MS = 7777;

/** The relative frequency of each kind of command in a random trace. */
const WEIGHTS: Record<CommandKind, number> = {
  peek: 1,
  refund: 2,
  reset: 1,
  block: 1,
  consume: 15,
  spend: 3,
  unblock: 1,
  renew: 2,
};

/** For each feature, a function that makes the extra budgets with which a random trace tests that feature. */
const BUDGETS: Record<StoreFeature, (trial: Trial) => LimitCharge[]> = {
  usage: (trial) => [{ ...trial.budget('fixedWindow', 1, 10), limit: Infinity }],
  spend: () => [],
  unblock: () => [],
  resolution: (trial) => [{ ...trial.budget('slidingWindow', 7, 10), resolutionMs: 3000 }],
  calendar: (trial) => [{ ...trial.budget('fixedWindow', 7, 8), periodsMs: [] }],
  concurrency: (trial) => [trial.places(6, 20)],
  blockSteps: (trial) => [
    { ...trial.budget('slidingWindow', 3, 2), blockMs: 500, blockStepsMs: [500, 20_000] },
  ],
};

/**
 * Sends the store a pseudo-random series of commands, the same on every run, and asserts that each answer
 * equals that of `applyCommand`. It uses only the basic commands and those of `features`.
 */
export async function playRandomTrace(trial: Trial, features: readonly StoreFeature[]): Promise<void> {
  let draws = 0;
  const below = (bound: number): number => parseInt(digest(String(draws++)).slice(0, 8), 16) % bound;
  const pick = <T>(choices: readonly T[]): T => choices[below(choices.length)];

  const kinds = (Object.keys(WEIGHTS) as CommandKind[])
    .filter((kind) => [undefined, ...features].includes(COMMANDS[kind].feature))
    .flatMap((kind) => Array<CommandKind>(WEIGHTS[kind]).fill(kind));
  const budgets = [
    ...STRATEGY_NAMES.flatMap((strategy) => [
      trial.budget(strategy, 7, 10),
      trial.budget(strategy, 4, 3, { blockSeconds: 2 }),
    ]),
    ...features.flatMap((feature) => BUDGETS[feature](trial)),
  ];
  const states = new Map(budgets.map(({ scope }) => [scope, emptyState()]));
  const spent: LimitCharge[] = [];

  function drawCharges(kind: CommandKind, step: number, nowMs: number): LimitCharge[] {
    if (kind === 'refund') return spent.splice(-1 - below(3), 1);
    if (kind === 'renew') {
      const places = spent.filter(({ leaseId }) => leaseId);
      return places.splice(-1 - below(2), 1).map((place) => ({ ...place, lapsesAtMs: 0 }));
    }
    return [...new Set([pick(budgets), pick(budgets)].slice(below(2)))].map((charge) => ({
      ...charge,
      cost: pick(COSTS),
      blockMs: kind === 'block' ? 1500 : charge.blockMs,
      ...(kind === 'spend' && { lapsesAtMs: pick([0, 0, nowMs, nowMs + 1500]) }),
      ...(takesPlace(charge) && { leaseId: step + 1 }),
      ...(charge.periodsMs && { periodsMs: [0, 1].map((n) => nowMs - (nowMs % PERIOD_MS) + n * PERIOD_MS) }),
    }));
  }

  const hidden = trial.offers('usage') ? {} : { used: undefined };
  const visible = (outcomes: readonly Outcome[]): Outcome[] =>
    Array.from(outcomes, (one) => ({ ...one, ...hidden }));

  for (let step = 0; step < STEPS + STEPS_FOR_A_FEATURE * features.length; step++) {
    trial.clock.advance(pick(PAUSES_MS));
    const nowMs = trial.clock.now();
    const kind = pick(kinds);
    const charges = drawCharges(kind, step, nowMs);
    if (charges.length === 0) continue;

    const expected = applyCommand(
      { kind, charges, nowMs, abandoned: false },
      charges.map(({ scope }) => states.get(scope)!),
      nowMs,
    );
    const actual = await trial.execute(kind, ...charges);
    deepStrictEqual(
      { step, kind, nowMs: actual.nowMs, outcomes: visible(actual.outcomes) },
      { step, kind, nowMs, outcomes: visible(expected.outcomes) },
    );

    expected.outcomes.forEach(({ lapsesAtMs }, index) => {
      if (lapsesAtMs > 0) spent.push({ ...charges[index], lapsesAtMs });
    });
  }
}
