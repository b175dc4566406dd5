import { performance } from 'node:perf_hooks';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { StoreCommand, StoreResult } from '../../core/store.js';
import type { Backend, Locks, Reading, WriteTerms } from './backend.js';
import { Batch } from './batch.js';
import { backOff, ConflictError, LockTimeoutError } from './conflicts.js';
import { Contention } from './contention.js';
import { changesAnything, decide, independentGroups, type Proposal } from './decide.js';
import { HeldBudgets } from './held-budgets.js';
import { asIncrement, storedBefore } from './increments.js';
import { RememberedBudgets } from './remembered-budgets.js';
import { ServerClock } from './server-clock.js';

/** One wrong guess is a stale memory. Several in a row are other processes at work on the same budget. */
const MAX_GUESSES = 3;
const MAX_LOCK_WAIT_MS = 2500;
/** A process that froze holds many rows. Once one is known, each of the others gets this share of the wait. */
const SHORT_WAIT_SHARE = 1 / 8;

/**
 * Runs batches of commands on a database that other processes share, most in one round trip. It decides on
 * what it remembers of each budget, and writes only where the database still holds that. A wrong guess is
 * decided again on what was found, and a batch that keeps missing takes locks. One batch runs at a time.
 */
export class OptimisticLoop<Stored> {
  private readonly clock = new ServerClock();
  private readonly remembered: RememberedBudgets<Stored>;
  private readonly held: HeldBudgets | undefined;
  private readonly contention = new Contention();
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
    const batch = new Batch<Stored>(commands, this.lockWaitMs * (this.held?.isEmpty ? 1 : SHORT_WAIT_SHARE));
    try {
      if (!this.clock.isKnown) await this.readClock();
      if (this.held?.isEmpty === false) await this.held.recheck(batch.jobs);
      this.recall(batch);
      for (let attempt = 1; batch.prune(this.held); attempt++) await this.attempt(batch, attempt);
    } catch (error) {
      for (const job of batch.open) job.answer ??= error as Error;
    }
    return batch.jobs.map(({ answer }) => answer!);
  }

  private recall({ jobs, assumed }: Batch<Stored>): void {
    const serverMs = this.clock.nowMs();
    for (const { command, keys } of jobs) {
      for (const key of keys) {
        const stored = this.remembered.get(key);
        // What is due for the purge may be there or not. Taking it for blank is right in both cases.
        if (stored && this.backend.codec.purgeAtMs(stored) > (command.nowMs ?? serverMs))
          assumed.set(key, stored);
      }
    }
  }

  private async attempt(batch: Batch<Stored>, attempt: number): Promise<void> {
    const { locks } = this.backend;
    if (attempt > MAX_GUESSES) {
      if (locks) this.contention.noteContended(batch.keys);
      else await backOff(new ConflictError('other processes kept changing the same budgets'), attempt);
    }
    try {
      const isStale = attempt === 1 && this.contention.isMemoryStale(batch.open);
      if (locks && (this.contention.isContended(batch.open) || (isStale && locks.areCheap)))
        return await this.lock(batch, locks);
      if (isStale) batch.confirm(await this.read(batch.keys, batch.lockWaitMs));
      await this.guess(batch);
    } catch (error) {
      batch.isConfirmed = false;
      if (error instanceof LockTimeoutError) await this.findHeld(batch);
      await backOff(error, attempt);
    }
  }

  private async guess(batch: Batch<Stored>): Promise<void> {
    const fromMs = this.clock.nowMs();
    let proposals: Proposal<Stored>[] = [];
    for (const jobs of independentGroups(batch.open)) {
      const proposal = decide(jobs, batch.assumed, this.backend.codec, fromMs);
      if (batch.isConfirmed && !changesAnything(proposal)) this.accept(proposal);
      else proposals.push(proposal);
    }
    if (proposals.length === 0) return;
    // Refusals and peeks write nothing, so all that they need is a look at the database.
    if (!proposals.some(changesAnything)) return batch.confirm(await this.read(batch.keys));

    const decidedAtMs = Math.floor(Math.min(...batch.open.map(({ command }) => command.nowMs ?? fromMs)));
    const terms = { fromMs, toMs: fromMs + this.slackMs, decidedAtMs, lockWaitMs: batch.lockWaitMs };
    if (!batch.isConfirmed) proposals = await this.increment(proposals, terms);
    if (proposals.length > 0) await this.write(batch, proposals, terms);
  }

  /** Charges a batch of nothing but fixed windows whatever their counts are, and gives back what is left. */
  private async increment(proposals: Proposal<Stored>[], terms: WriteTerms): Promise<Proposal<Stored>[]> {
    const { codec } = this.backend;
    const increments = proposals.map(asIncrement);
    if (!this.backend.increment || !increments.every((increment) => increment !== undefined))
      return proposals;
    const counts = await this.backend.increment(increments, terms);
    return proposals.filter((proposal, index) => {
      const { key, spent } = increments[index];
      const count = counts.get(key);
      if (count === undefined) return true;
      if (count === spent) this.accept(proposal);
      else
        this.accept(
          decide(proposal.jobs, storedBefore(increments[index], count, codec), codec, terms.fromMs),
        );
      return false;
    });
  }

  private async write(batch: Batch<Stored>, proposals: Proposal<Stored>[], terms: WriteTerms): Promise<void> {
    const askedAtMs = performance.now();
    const groups = proposals.map(({ guesses }) => guesses);
    const result = await this.backend.writeIfUnchanged(groups, terms);
    if (!result) return batch.prune(this.held) ? this.lock(batch, this.backend.locks!) : undefined;
    if (!batch.isConfirmed) this.contention.noteMisses(result.missed.size, groups.length);
    if (result.reading) this.clock.observe(result.reading.serverMs, askedAtMs);
    for (const [index, proposal] of proposals.entries()) if (!result.missed.has(index)) this.accept(proposal);
    batch.confirm(result.reading);
  }

  private async lock(batch: Batch<Stored>, locks: Locks<Stored>): Promise<void> {
    const askedAtMs = performance.now();
    let proposal!: Proposal<Stored>;
    await locks.update(batch.keys, batch.lockWaitMs, ({ found, serverMs }) => {
      this.clock.observe(serverMs, askedAtMs);
      batch.prune(this.held);
      proposal = decide(batch.open, found, this.backend.codec, this.clock.nowMs());
      return proposal.guesses;
    });
    this.accept(proposal);
  }

  private async findHeld(batch: Batch<Stored>): Promise<void> {
    const { keys } = batch;
    await this.held?.findAmong(keys, this.lockWaitMs * SHORT_WAIT_SHARE);
    // If no row is held, the server is just slow, and the same wait would run out again.
    if (!this.held?.hasAny(keys)) batch.lockWaitMs = Math.min(2 * batch.lockWaitMs, MAX_LOCK_WAIT_MS);
  }

  private async read(keys: readonly string[], lockWaitMs?: number): Promise<Reading<Stored>> {
    const askedAtMs = performance.now();
    const reading = await this.backend.read(keys, lockWaitMs);
    this.clock.observe(reading.serverMs, askedAtMs);
    return reading;
  }

  private accept({ jobs, answers, guesses }: Proposal<Stored>): void {
    jobs.forEach((job, index) => (job.answer = answers[index]));
    for (const { key, assumed, next } of guesses) {
      const stored = next ?? assumed;
      if (stored) this.remembered.set(key, stored);
    }
  }
}
