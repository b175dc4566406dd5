import { performance } from 'node:perf_hooks';
import { budgetDigest } from '../../core/digest.js';
import { CommandSkippedError } from '../../core/errors.js';
import { type Charge, COMMANDS, type StoreCommand } from '../../core/store.js';
import { abandonedError, type TakeQueued } from '../batcher.js';
import { notApplied, UnconfirmedWriteError } from '../failures.js';
import type { Reading } from './backend.js';
import { ConflictError } from './conflicts.js';
import { type BatchBudget, budgetsOf, independentGroups, type Job } from './decide.js';
import type { StuckBudgets } from './stuck-budgets.js';

/** Commands that travel together, and what has been learned of their budgets so far. */
export class Batch<Stored> {
  jobs: readonly Job<Stored>[];
  /** The jobs that have no answer yet. */
  open: readonly Job<Stored>[];
  /** Whether the database has just vouched for all that their budgets are taken to hold. */
  isConfirmed = false;
  readonly startMs: number = performance.now();
  private readonly budgets = new Map<string, BatchBudget<Stored>>();
  private sharesBudgets = false;

  constructor(
    commands: readonly StoreCommand[],
    public lockWaitMs: number,
    private readonly takeQueued: TakeQueued | undefined,
  ) {
    this.open = this.jobs = commands.map(this.jobOf, this);
  }

  /** The budgets of the open jobs, in the order in which every process locks them. */
  get keys(): string[] {
    return budgetsOf(this.open)
      .map(({ key }) => key)
      .sort();
  }

  /** The open jobs, in groups that share no budget. */
  get groups(): (readonly Job<Stored>[])[] {
    return this.sharesBudgets ? independentGroups(this.open) : this.open.map((job) => [job]);
  }

  /** The budget that the most open jobs are about. Among equals, every process picks the same. */
  get busiestKey(): string {
    const counts = new Map(this.keys.map((key) => [key, 0]));
    for (const { budgets } of this.open) for (const { key } of budgets) counts.set(key, counts.get(key)! + 1);
    return [...counts].reduce((busiest, entry) => (entry[1] > busiest[1] ? entry : busiest))[0];
  }

  /** Takes in the commands on these budgets that were queued while the batch waited for their locks. */
  addQueued(locked: Reading<Stored>['found']): void {
    const commands = this.takeQueued?.(({ charges }) =>
      charges.every((charge) => locked.has(budgetDigest(charge))),
    );
    if (!commands?.length) return;
    const jobs = commands.map(this.jobOf, this);
    this.jobs = this.jobs.concat(jobs);
    this.open = this.open.concat(jobs);
  }

  assume(found: Reading<Stored>['found']): void {
    found.forEach((stored, key) => (this.budgets.get(key)!.assumed = stored));
  }

  /** Takes in a reading that has every budget which was guessed wrong. */
  confirm(reading: Reading<Stored> | undefined): void {
    if (reading) this.assume(reading.found);
    this.isConfirmed = true;
  }

  /** Turns away the jobs that nobody waits for or whose budget is held, and tells whether any is left. */
  dropUnservable(stuck: StuckBudgets | undefined): boolean {
    this.open = this.open.filter((job) => {
      if (job.command.abandoned) job.answer ??= abandonedError();
      if (stuck?.hasAny(job.budgets))
        job.answer ??= new CommandSkippedError('locked', "another connection holds this budget's row");
      return !job.answer;
    });
    return this.open.length > 0;
  }

  /** Answers the open jobs after the database has failed. Only those in an unconfirmed write may have been applied. */
  fail(error: unknown): void {
    const isUnconfirmed = error instanceof UnconfirmedWriteError;
    const cause = (isUnconfirmed ? error.cause : error) as Error;
    const skipped = notApplied(cause);
    for (const job of this.open) {
      const wasSent = COMMANDS[job.command.kind].writes && job.budgets.some(({ next }) => next !== undefined);
      job.answer ??= isUnconfirmed && wasSent ? cause : skipped;
    }
  }

  /** As in `WriteTerms`. The next attempt leaves out the job that was abandoned. */
  readonly assertAwaited = (): void => {
    if (this.open.some(({ command, answer }) => command.abandoned && !answer))
      throw new ConflictError('a check timed out while it waited for a connection');
  };

  private jobOf(command: StoreCommand): Job<Stored> {
    return { command, budgets: command.charges.map(this.budgetOf, this), answer: undefined };
  }

  private budgetOf(charge: Charge): BatchBudget<Stored> {
    const key = budgetDigest(charge);
    let budget = this.budgets.get(key);
    if (budget) this.sharesBudgets = true;
    else
      this.budgets.set(
        key,
        (budget = { key, assumed: undefined, next: undefined, state: undefined, mayHaveChanged: false }),
      );
    return budget;
  }
}
