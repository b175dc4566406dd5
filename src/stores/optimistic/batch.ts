import { performance } from 'node:perf_hooks';
import { budgetDigest } from '../../core/digest.js';
import { CommandSkippedError } from '../../core/errors.js';
import { type Charge, COMMANDS, type StoreCommand } from '../../core/store.js';
import { abandonedError, type TakeQueued } from '../batcher.js';
import { notApplied, UnconfirmedWriteError } from '../failures.js';
import type { Reading } from './backend.js';
import { ConflictError } from './conflicts.js';
import { type Draft, draftsOf, independentGroups, type Job } from './decide.js';
import type { HeldBudgets } from './held-budgets.js';

/** Commands that travel together, and what has been learned of their budgets so far. */
export class Batch<Stored> {
  jobs: readonly Job<Stored>[];
  /** The jobs that have no answer yet. */
  open: readonly Job<Stored>[];
  /** Whether the database has just vouched for all that their budgets are taken to hold. */
  isConfirmed = false;
  readonly startMs: number = performance.now();
  private readonly drafts = new Map<string, Draft<Stored>>();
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
    return draftsOf(this.open)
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
    for (const { drafts } of this.open) for (const { key } of drafts) counts.set(key, counts.get(key)! + 1);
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
    found.forEach((stored, key) => (this.drafts.get(key)!.assumed = stored));
  }

  /** Takes in a reading that has every budget which was guessed wrong. */
  confirm(reading: Reading<Stored> | undefined): void {
    if (reading) this.assume(reading.found);
    this.isConfirmed = true;
  }

  /** Turns away the jobs that nobody waits for or whose budget is held, and tells whether any is left. */
  prune(held: HeldBudgets | undefined): boolean {
    this.open = this.open.filter((job) => {
      if (job.command.abandoned) job.answer ??= abandonedError();
      if (held?.hasAny(job.drafts))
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
      const wasSent = COMMANDS[job.command.kind].writes && job.drafts.some(({ next }) => next !== undefined);
      job.answer ??= isUnconfirmed && wasSent ? cause : skipped;
    }
  }

  /** As in `WriteTerms`. The next attempt leaves out the job that was abandoned. */
  readonly assertAwaited = (): void => {
    if (this.open.some(({ command, answer }) => command.abandoned && !answer))
      throw new ConflictError('a check timed out while it waited for a connection');
  };

  private jobOf(command: StoreCommand): Job<Stored> {
    return { command, drafts: command.charges.map(this.draftOf, this), answer: undefined };
  }

  private draftOf(charge: Charge): Draft<Stored> {
    const key = budgetDigest(charge);
    let draft = this.drafts.get(key);
    if (draft) this.sharesBudgets = true;
    else
      this.drafts.set(
        key,
        (draft = { key, assumed: undefined, next: undefined, state: undefined, mayHaveChanged: false }),
      );
    return draft;
  }
}
