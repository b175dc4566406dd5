import { type BudgetState, emptyState } from '../../core/state.js';
import { COMMANDS, type StoreCommand, type StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { Codec, Guess } from './backend.js';

/** One budget within a batch, shared by all jobs that use it. It holds the assumed and the next stored value. */
export interface BatchBudget<Stored> extends Guess<Stored> {
  assumed: Stored | undefined;
  next: Stored | undefined;
  /** Scratch space for `decide`: the decoded state, and whether a writing command has been applied to it. */
  state: BudgetState | undefined;
  mayHaveChanged: boolean;
}

/** A command in a batch, with its budgets and, once it has one, its answer. */
export interface Job<Stored = unknown> {
  readonly command: StoreCommand;
  /** The budget of each of the command's charges, in the same order. */
  readonly budgets: readonly BatchBudget<Stored>[];
  answer: StoreResult | Error | undefined;
}

/** The answers to some jobs, which hold only if the database confirms `guesses`. */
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

/** Returns the budgets that these jobs use, without duplicates. */
export function budgetsOf<Stored>(jobs: readonly Job<Stored>[]): readonly BatchBudget<Stored>[] {
  if (jobs.length === 1) return jobs[0].budgets;
  const all = new Set<BatchBudget<Stored>>();
  for (const { budgets } of jobs) for (const budget of budgets) all.add(budget);
  return [...all];
}

/**
 * Applies the jobs in order to the assumed values of their budgets, with no I/O, and sets each budget's `next` value.
 */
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
    // Decode each budget once. A reset does not read the stored value, so it can clear a budget that is unreadable.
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
