import { type BudgetState, emptyState } from '../../core/state.js';
import { COMMANDS, type StoreCommand, type StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import type { Codec, Guess } from './backend.js';

/** A command on its way through the loop. */
export interface Job {
  readonly command: StoreCommand;
  /** One for each of its charges. */
  readonly keys: readonly string[];
  answer?: StoreResult | Error;
}

/** The answers that some jobs get if the guesses are right. */
export interface Proposal<Stored> {
  readonly jobs: readonly Job[];
  readonly answers: readonly (StoreResult | Error)[];
  readonly guesses: readonly Guess<Stored>[];
}

/** Splits jobs into groups that share no budget. The jobs of any one budget stay in order. */
export function independentGroups(jobs: readonly Job[]): (readonly Job[])[] {
  if (jobs.length === 1) return [jobs];
  const groupByKey = new Map<string, Job[]>();
  for (const job of jobs) {
    let group: Job[] = [];
    for (const key of job.keys) {
      const other = groupByKey.get(key);
      if (!other || other === group) continue;
      const [larger, smaller] = other.length > group.length ? [other, group] : [group, other];
      for (const moved of smaller) join(larger, moved);
      group = larger;
    }
    join(group, job);
  }
  return [...new Set(groupByKey.values())];

  function join(group: Job[], job: Job): void {
    group.push(job);
    for (const key of job.keys) groupByKey.set(key, group);
  }
}

/** Applies jobs in order to what their budgets are taken to hold. Each is decoded and encoded only once. */
export function decide<Stored>(
  jobs: readonly Job[],
  assumed: ReadonlyMap<string, Stored>,
  codec: Codec<Stored>,
  serverMs: number,
): Proposal<Stored> {
  const budgets = new Map<string, { state?: BudgetState; mayHaveChanged?: boolean }>();
  const answers = jobs.map(({ command, keys }) => {
    const { reads, writes } = COMMANDS[command.kind];
    const nowMs = command.nowMs ?? serverMs;
    const own = keys.map((key) => budgets.get(key) ?? budgets.set(key, {}).get(key)!);
    let states: BudgetState[];
    try {
      states = own.map((budget, index) => {
        // A reset needs nothing of what was stored, so it is the way to clear an unreadable budget.
        const stored = reads ? assumed.get(keys[index]) : undefined;
        return (budget.state ??= stored === undefined ? emptyState() : codec.decode(stored, nowMs));
      });
    } catch (unreadable) {
      return unreadable as Error;
    }
    if (writes) for (const budget of own) budget.mayHaveChanged = true;
    return applyCommand(command, states, nowMs);
  });

  const guesses: Guess<Stored>[] = [];
  for (const [key, { state, mayHaveChanged }] of budgets) {
    const stored = assumed.get(key);
    guesses.push({
      key,
      assumed: stored,
      next: mayHaveChanged ? codec.encode(key, state!, stored) : undefined,
    });
  }
  return { jobs, answers, guesses };
}

export function changesAnything({ guesses }: Proposal<unknown>): boolean {
  return guesses.some(({ next }) => next !== undefined);
}
