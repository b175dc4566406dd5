import { budgetDigest } from '../../core/digest.js';
import { CommandSkippedError } from '../../core/errors.js';
import type { StoreCommand } from '../../core/store.js';
import { abandonedError } from '../batcher.js';
import type { Reading } from './backend.js';
import type { Job } from './decide.js';
import type { HeldBudgets } from './held-budgets.js';

/** Commands that travel together, and what has been learned of their budgets so far. */
export class Batch<Stored> {
  readonly jobs: readonly Job[];
  /** The jobs that have no answer yet. */
  open: readonly Job[];
  /** What their budgets are taken to hold. One that is not here is taken to be blank. */
  readonly assumed = new Map<string, Stored>();
  /** Whether the database has just vouched for all of that. */
  isConfirmed = false;

  constructor(
    commands: readonly StoreCommand[],
    public lockWaitMs: number,
  ) {
    this.open = this.jobs = commands.map((command) => ({ command, keys: command.charges.map(budgetDigest) }));
  }

  /** The budgets of the open jobs, in the order in which every process locks them. */
  get keys(): string[] {
    return [...new Set(this.open.flatMap(({ keys }) => keys))].sort();
  }

  /** Takes in a reading that has every budget which was guessed wrong. */
  confirm(reading: Reading<Stored> | undefined): void {
    for (const [key, stored] of reading?.found ?? []) this.assumed.set(key, stored);
    this.isConfirmed = true;
  }

  /** Turns away the jobs that nobody waits for or whose budget is held, and tells whether any is left. */
  prune(held: HeldBudgets | undefined): boolean {
    this.open = this.open.filter((job) => {
      if (job.command.abandoned) job.answer ??= abandonedError();
      if (held?.hasAny(job.keys))
        job.answer ??= new CommandSkippedError('locked', "another connection holds this budget's row");
      return !job.answer;
    });
    return this.open.length > 0;
  }
}
