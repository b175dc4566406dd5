import { deepStrictEqual } from 'node:assert';
import { digest } from '../../core/digest.js';
import { emptyState } from '../../core/state.js';
import type { CommandKind, Outcome } from '../../core/store.js';
import { STRATEGY_NAMES } from '../../core/strategy.js';
import type { LimitCharge } from '../../limiter/charge.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { Trial } from './trial.js';

const STEPS = 300;
const PAUSES_MS = [0, 0, 0, 1, 33, 250, 999, 1000, 4321];
const KINDS: readonly CommandKind[] = [
  'peek',
  'refund',
  'refund',
  'reset',
  'block',
  ...Array(15).fill('consume'),
];

/** Sends the same mix of commands on every run, and compares each answer with the strategies' own. */
export async function playRandomTrace(trial: Trial): Promise<void> {
  let draws = 0;
  const below = (bound: number): number => parseInt(digest(String(draws++)).slice(0, 8), 16) % bound;
  const pick = <T>(choices: readonly T[]): T => choices[below(choices.length)];

  const budgets = STRATEGY_NAMES.flatMap((strategy) => [
    trial.budget(strategy, 7, 10),
    trial.budget(strategy, 4, 3, { blockSeconds: 2 }),
  ]);
  const states = new Map(budgets.map(({ scope }) => [scope, emptyState()]));
  const refunds: LimitCharge[] = [];

  for (let step = 0; step < STEPS; step++) {
    trial.clock.advance(pick(PAUSES_MS));
    const kind = pick(KINDS);
    const charges =
      kind === 'refund'
        ? refunds.splice(-1 - below(3), 1)
        : [...new Set([pick(budgets), pick(budgets)].slice(below(2)))].map((charge) => ({
            ...charge,
            cost: pick([0, 1, 1, 1, 2, 3, 5]),
            blockMs: kind === 'block' ? 1500 : charge.blockMs,
          }));
    if (charges.length === 0) continue;

    const nowMs = trial.clock.now();
    const command = { kind, charges, nowMs, abandoned: false };
    const expected = applyCommand(
      command,
      charges.map(({ scope }) => states.get(scope)!),
      nowMs,
    );
    const { nowMs: answeredMs, outcomes } = await trial.execute(kind, ...charges);
    const hidden = trial.store.features?.includes('usage') ? {} : { used: undefined };
    const visible = (all: readonly Outcome[]): Outcome[] => Array.from(all, (one) => ({ ...one, ...hidden }));
    deepStrictEqual(
      { step, kind, nowMs: answeredMs, outcomes: visible(outcomes) },
      { step, kind, nowMs, outcomes: visible(expected.outcomes) },
    );

    expected.outcomes.forEach(({ lapsesAtMs }, index) => {
      if (lapsesAtMs > 0) refunds.push({ ...charges[index], lapsesAtMs });
    });
  }
}
