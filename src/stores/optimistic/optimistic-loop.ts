import { performance } from 'node:perf_hooks';
import { budgetDigest } from '../../core/digest.js';
import { CommandSkippedError } from '../../core/errors.js';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { StoreCommand, StoreResult } from '../../core/store.js';
import { abandonedError } from '../batcher.js';
import type { Backend, Locks, Reading } from './backend.js';
import { backOff, ConflictError, LockTimeoutError } from './conflicts.js';
import { changesAnything, decide, independentGroups, type Job, keysOf, type Proposal } from './decide.js';
import { HeldBudgets } from './held-budgets.js';
import { RememberedBudgets } from './remembered-budgets.js';
import { ServerClock } from './server-clock.js';

/** One wrong guess is a stale memory. Several in a row are other processes at work on the same budget. */
const MAX_GUESSES = 3;
/** For this long after that, a batch with one of those budgets locks without guessing. */
const CONTENDED_MS = 1000;
const MAX_LOCK_WAIT_MS = 2500;
/** A process that froze holds many rows. Once one is known, each of the others gets this share of the wait. */
const SHORT_WAIT_SHARE = 1 / 8;

/** What one batch has learned so far. */
interface Batch<Stored> {
  /** The jobs that have no answer yet. */
  open: readonly Job[];
  /** What their budgets are taken to hold. */
  readonly assumed: Map<string, Stored>;
  /** Whether the database has just vouched for all of that. */
  isConfirmed: boolean;
  lockWaitMs: number;
}

/**
 * Runs batches of commands on a database that other processes share, most in one round trip. It decides on
 * what it remembers of each budget, and writes only where the database still holds that. A wrong guess is
 * decided again on what was found, and a batch that keeps missing takes locks. One batch runs at a time.
 */
export class OptimisticLoop<Stored> {
  private readonly clock = new ServerClock();
  private readonly remembered: RememberedBudgets<Stored>;
  private readonly held: HeldBudgets | undefined;
  private contended = { keys: new Set<string>(), untilMs: 0 };
  /** How late a write may reach the server. Past the purge's grace, a missing budget might not be blank. */
  private readonly slackMs: number;
  private readonly lockWaitMs: number;

  /** `timeoutMs` is how long a caller waits for a command. */
  constructor(
    private readonly backend: Backend<Stored>,
    timeoutMs: number,
  ) {
    this.remembered = new RememberedBudgets(backend.codec);
    this.held = backend.locks && new HeldBudgets(backend.locks);
    this.slackMs = Math.min(Math.ceil(timeoutMs / 2), HOUSEKEEPING_GRACE_MS);
    this.lockWaitMs = Math.min(timeoutMs / 4, MAX_LOCK_WAIT_MS);
  }

  /** Asks the server for its time. Call it at start-up, and now and then, since clocks drift. */
  async readClock(): Promise<number> {
    return (await this.read([])).serverMs;
  }

  /** Answers each command, in order. An error means that its command failed, and no other need have. */
  async run(commands: readonly StoreCommand[]): Promise<(StoreResult | Error)[]> {
    const jobs: Job[] = commands.map((command) => ({ command, keys: command.charges.map(budgetDigest) }));
    try {
      if (!this.clock.isKnown) await this.readClock();
      await this.answerAll(this.startBatch(jobs));
    } catch (error) {
      for (const job of jobs) job.answer ??= error as Error;
    }
    return jobs.map(({ answer }) => answer!);
  }

  private startBatch(jobs: readonly Job[]): Batch<Stored> {
    const assumed = new Map<string, Stored>();
    const serverMs = this.clock.nowMs();
    for (const { command, keys } of jobs) {
      for (const key of keys) {
        const stored = this.remembered.get(key);
        // What is due for the purge may be there or not. Taking it for blank is right in both cases.
        if (stored && this.backend.codec.purgeAtMs(stored) > (command.nowMs ?? serverMs))
          assumed.set(key, stored);
      }
    }
    const lockWaitMs = Math.ceil(this.lockWaitMs * (this.held?.isEmpty ? 1 : SHORT_WAIT_SHARE));
    return { open: jobs, assumed, isConfirmed: false, lockWaitMs };
  }

  private async answerAll(batch: Batch<Stored>): Promise<void> {
    if (this.held?.isEmpty === false) await this.held.recheck(keysOf(batch.open));
    for (let attempt = 1; this.keepOpenJobs(batch); attempt++) {
      try {
        await this.attempt(batch, attempt);
      } catch (error) {
        batch.isConfirmed = false;
        if (error instanceof LockTimeoutError) await this.findHeld(batch);
        await backOff(error, attempt);
      }
    }
  }

  private async attempt(batch: Batch<Stored>, attempt: number): Promise<void> {
    const { locks } = this.backend;
    if (attempt > MAX_GUESSES) {
      if (locks)
        this.contended = { keys: new Set(keysOf(batch.open)), untilMs: performance.now() + CONTENDED_MS };
      else await backOff(new ConflictError('other processes kept changing the same budgets'), attempt);
    }
    if (locks && this.isContended(batch)) return this.lock(batch, locks);
    if (!(await this.guess(batch)) && this.keepOpenJobs(batch)) return this.lock(batch, locks!);
  }

  /** Tries the batch without locks. False if the backend leaves it to them. */
  private async guess(batch: Batch<Stored>): Promise<boolean> {
    const fromMs = this.clock.nowMs();
    const proposals: Proposal<Stored>[] = [];
    for (const jobs of independentGroups(batch.open)) {
      const proposal = decide(jobs, batch.assumed, this.backend.codec, fromMs);
      if (batch.isConfirmed && !changesAnything(proposal)) this.accept(proposal);
      else proposals.push(proposal);
    }
    if (proposals.length === 0) return true;
    // Refusals and peeks write nothing, so all that they need is a look at the database.
    if (!proposals.some(changesAnything)) return this.learn(batch, await this.read(keysOf(batch.open)));

    const decidedAtMs = Math.floor(Math.min(...batch.open.map(({ command }) => command.nowMs ?? fromMs)));
    const terms = { fromMs, toMs: fromMs + this.slackMs, decidedAtMs, lockWaitMs: batch.lockWaitMs };
    const askedAtMs = performance.now();
    const result = await this.backend.writeIfUnchanged(
      proposals.map(({ guesses }) => guesses),
      terms,
    );
    if (!result) return false;
    if (result.reading) this.clock.observe(result.reading.serverMs, askedAtMs);
    proposals.forEach((proposal, index) => result.missed.has(index) || this.accept(proposal));
    return this.learn(batch, result.reading);
  }

  private async lock(batch: Batch<Stored>, locks: Locks<Stored>): Promise<void> {
    const askedAtMs = performance.now();
    let proposal!: Proposal<Stored>;
    await locks.update(keysOf(batch.open), batch.lockWaitMs, ({ found, serverMs }) => {
      this.clock.observe(serverMs, askedAtMs);
      proposal = decide(batch.open, found, this.backend.codec, this.clock.nowMs());
      return proposal.guesses;
    });
    this.accept(proposal);
  }

  private async findHeld(batch: Batch<Stored>): Promise<void> {
    const keys = keysOf(batch.open);
    await this.held?.findAmong(keys, this.lockWaitMs * SHORT_WAIT_SHARE);
    // If no row is held, the server is just slow, and the same wait would run out again.
    if (!keys.some((key) => this.held?.has(key)))
      batch.lockWaitMs = Math.min(2 * batch.lockWaitMs, MAX_LOCK_WAIT_MS);
  }

  private async read(keys: readonly string[]): Promise<Reading<Stored>> {
    const askedAtMs = performance.now();
    const reading = await this.backend.read(keys);
    this.clock.observe(reading.serverMs, askedAtMs);
    return reading;
  }

  private learn(batch: Batch<Stored>, reading: Reading<Stored> | undefined): true {
    for (const [key, stored] of reading?.found ?? []) batch.assumed.set(key, stored);
    return (batch.isConfirmed = true);
  }

  private accept({ jobs, answers, guesses }: Proposal<Stored>): void {
    jobs.forEach((job, index) => (job.answer = answers[index]));
    for (const { key, assumed, next } of guesses) {
      const stored = next ?? assumed;
      if (stored) this.remembered.set(key, stored);
    }
  }

  /** Turns away the jobs that nobody waits for or whose budget is held, and tells whether any is left. */
  private keepOpenJobs(batch: Batch<Stored>): boolean {
    const held = this.held?.isEmpty === false ? this.held : undefined;
    batch.open = batch.open.filter((job) => {
      if (job.command.abandoned) job.answer ??= abandonedError();
      if (held && job.keys.some((key) => held.has(key)))
        job.answer ??= new CommandSkippedError('locked', "another connection holds this budget's row");
      return !job.answer;
    });
    return batch.open.length > 0;
  }

  private isContended({ open }: Batch<Stored>): boolean {
    const { keys, untilMs } = this.contended;
    return performance.now() < untilMs && open.some((job) => job.keys.some((key) => keys.has(key)));
  }
}
