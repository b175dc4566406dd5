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

/** Commands that are sent to the database together, and what is currently assumed about their budgets. */
export class Batch<Stored> {
  jobs: readonly Job<Stored>[];
  /** The jobs that have no answer yet. */
  open: readonly Job<Stored>[];
  /** Whether the assumed values of the open jobs' budgets have just been confirmed by the database. */
  isConfirmed = false;
  readonly startMs: number = performance.now();
  /** How long the event loop had been idle in all when the batch began. */
  readonly startIdleMs: number = performance.nodeTiming.idleTime;
  private readonly budgets = new Map<string, BatchBudget<Stored>>();
  private sharesBudgets = false;

  constructor(
    commands: readonly StoreCommand[],
    public lockWaitMs: number,
    private readonly takeQueued: TakeQueued | undefined,
  ) {
    this.open = this.jobs = commands.map(this.jobOf, this);
  }

  /** The keys of the open jobs' budgets. They are sorted, so that every process locks them in the same order. */
  get keys(): string[] {
    return budgetsOf(this.open)
      .map(({ key }) => key)
      .sort();
  }

  /** The open jobs, in groups that share no budget. */
  get groups(): (readonly Job<Stored>[])[] {
    return this.sharesBudgets ? independentGroups(this.open) : this.open.map((job) => [job]);
  }

  /** The key of the budget that the most open jobs use. A tie goes to the lowest key, so that all processes agree. */
  get busiestKey(): string {
    const counts = new Map(this.keys.map((key) => [key, 0]));
    for (const { budgets } of this.open) for (const { key } of budgets) counts.set(key, counts.get(key)! + 1);
    return [...counts].reduce((busiest, entry) => (entry[1] > busiest[1] ? entry : busiest))[0];
  }

  /**
   * Adds to the batch the commands that were queued during its wait for locks, if they use only the `locked` budgets.
   */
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

  /** Marks the assumed values as confirmed, after correcting the wrong ones from `reading`. */
  confirm(reading: Reading<Stored> | undefined): void {
    if (reading) this.assume(reading.found);
    this.isConfirmed = true;
  }

  /**
   * Fails the jobs whose caller has stopped waiting or whose budget is stuck. Returns whether any job is still open.
   */
  dropUnservable(stuck: StuckBudgets | undefined): boolean {
    this.open = this.open.filter((job) => {
      if (job.command.abandoned) job.answer ??= abandonedError();
      if (stuck?.hasAny(job.budgets))
        job.answer ??= new CommandSkippedError('locked', "another connection holds this budget's row");
      return !job.answer;
    });
    return this.open.length > 0;
  }

  /**
   * Fails the open jobs after a database error. Each is reported as not applied, unless it was part of an unconfirmed
   * write.
   */
  fail(error: unknown): void {
    const isUnconfirmed = error instanceof UnconfirmedWriteError;
    const cause = (isUnconfirmed ? error.cause : error) as Error;
    const skipped = notApplied(cause);
    for (const job of this.open) {
      const wasSent = COMMANDS[job.command.kind].writes && job.budgets.some(({ next }) => next !== undefined);
      job.answer ??= isUnconfirmed && wasSent ? cause : skipped;
    }
  }

  /**
   * Throws a `ConflictError` if any open job's caller has stopped waiting, so that the batch is retried without that
   * job.
   */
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
