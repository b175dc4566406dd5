import { type BudgetState, emptyState } from '../../core/state.js';
import { COMMANDS, type StoreCommand, type StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { Codec, Guess } from './backend.js';

/** A budget that a batch is about. Its jobs share this object, which holds the latest decision's guess. */
export interface BatchBudget<Stored> extends Guess<Stored> {
  assumed: Stored | undefined;
  next: Stored | undefined;
  /** For the decision in progress: the state so far, and whether a command that writes has had it. */
  state: BudgetState | undefined;
  mayHaveChanged: boolean;
}

/** A command on its way through the loop. */
export interface Job<Stored = unknown> {
  readonly command: StoreCommand;
  /** One for each of its charges. */
  readonly budgets: readonly BatchBudget<Stored>[];
  answer: StoreResult | Error | undefined;
}

/** The answers that some jobs get if the guesses are right. */
export interface TentativeResult<Stored> {
  readonly jobs: readonly Job<Stored>[];
  readonly answers: readonly (StoreResult | Error)[];
  readonly guesses: readonly Guess<Stored>[];
}

/** Splits jobs into groups that share no budget. The jobs of any one budget stay in order. */
export function independentGroups<Stored>(jobs: readonly Job<Stored>[]): (readonly Job<Stored>[])[] {
  const groupOf = new Map<BatchBudget<Stored>, Job<Stored>[]>();
  for (const job of jobs) {
    let group: Job<Stored>[] = [];
    for (const budget of job.budgets) {
      const other = groupOf.get(budget);
      if (!other || other === group) continue;
      const [larger, smaller] = other.length > group.length ? [other, group] : [group, other];
      for (const moved of smaller) join(larger, moved);
      group = larger;
    }
    join(group, job);
  }
  return [...new Set(groupOf.values())];

  function join(group: Job<Stored>[], job: Job<Stored>): void {
    group.push(job);
    for (const budget of job.budgets) groupOf.set(budget, group);
  }
}

/** The budgets of some jobs, each once. */
export function budgetsOf<Stored>(jobs: readonly Job<Stored>[]): readonly BatchBudget<Stored>[] {
  if (jobs.length === 1) return jobs[0].budgets;
  const all = new Set<BatchBudget<Stored>>();
  for (const { budgets } of jobs) for (const budget of budgets) all.add(budget);
  return [...all];
}

/** Applies jobs in order to what their budgets are taken to hold. Each is decoded and encoded only once. */
export function decide<Stored>(
  jobs: readonly Job<Stored>[],
  codec: Codec<Stored>,
  serverMs: number,
): TentativeResult<Stored> {
  const answers = jobs.map((job) => apply(job, codec, serverMs));
  const guesses = budgetsOf(jobs);
  for (const budget of guesses) {
    const { key, state, assumed, mayHaveChanged } = budget;
    budget.state = undefined;
    budget.mayHaveChanged = false;
    budget.next = mayHaveChanged ? codec.encode(key, state!, assumed) : undefined;
  }
  return { jobs, answers, guesses };
}

function apply<Stored>(
  { command, budgets }: Job<Stored>,
  codec: Codec<Stored>,
  serverMs: number,
): StoreResult | Error {
  const { reads, writes } = COMMANDS[command.kind];
  const nowMs = command.nowMs ?? serverMs;
  let states: BudgetState[];
  try {
    // A reset needs nothing of what was stored, so it is the way to clear an unreadable budget.
    states = budgets.map(
      (budget) =>
        (budget.state ??=
          reads && budget.assumed !== undefined ? codec.decode(budget.assumed, nowMs) : emptyState()),
    );
  } catch (unreadable) {
    return unreadable as Error;
  }
  if (writes) for (const budget of budgets) budget.mayHaveChanged = true;
  return applyCommand(command, states, nowMs);
}

export function changesAnything({ guesses }: TentativeResult<unknown>): boolean {
  return guesses.some(({ next }) => next !== undefined);
}
