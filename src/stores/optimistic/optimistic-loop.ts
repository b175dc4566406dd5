import { performance } from 'node:perf_hooks';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { StoreCommand, StoreResult } from '../../core/store.js';
import type { TakeQueued } from '../batcher.js';
import { UnconfirmedWriteError } from '../failures.js';
import type { Backend, Guess, Increment, Locks, Reading, WriteTerms } from './backend.js';
import { Batch } from './batch.js';
import { backOff, ConflictError, LockTimeoutError } from './conflicts.js';
import { Contention } from './contention.js';
import { changesAnything, decide, budgetsOf, type Job, type TentativeResult } from './decide.js';
import { StuckBudgets } from './stuck-budgets.js';
import { asIncrements, storedBefore } from './increments.js';
import { repairOf } from './partial-writes.js';
import { RememberedBudgets } from './remembered-budgets.js';
import { ServerClock } from './server-clock.js';

/**
 * How many conditional writes a batch tries before it takes locks or pauses. One miss may be a stale cache, but several
 * in a row mean that other processes are writing the same budget.
 */
const MAX_GUESSES = 3;
/** The longest wait for a lock, unless `LOCK_WAIT_ROUND_TRIPS` take longer. */
const MAX_LOCK_WAIT_MS = 2500;
/** The wait for a lock, in round trips. A lock is held for two or three, so about ten processes can get their turn. */
const LOCK_WAIT_ROUND_TRIPS = 30;
/** A call that takes longer than this many round trips is assumed to have waited behind other processes. */
const QUEUED_ROUND_TRIPS = 6;
/** Once one row is known to be stuck, lock waits shrink to this share, because a frozen process usually holds many. */
const SHORT_WAIT_SHARE = 1 / 8;

/**
 * Runs batches of commands on a database that other processes share, usually in one round trip. It guesses that each
 * budget is as this process last saw it, decides on that, and writes only if the database still holds that value. After
 * a wrong guess it decides again on what it found, and after repeated misses it takes locks. Two batches that run at
 * once compete for a shared budget just as two processes would.
 */
export class OptimisticLoop<Stored> {
  private readonly clock = new ServerClock();
  private readonly remembered: RememberedBudgets<Stored>;
  private readonly stuck: StuckBudgets | undefined;
  private readonly contention = new Contention();
  /**
   * How long after its decision a write may still be applied. It stays within the purge's grace, because after that a
   * missing row could be a budget that was purged too recently to count as empty.
   */
  private readonly slackMs: number;

  /** `timeoutMs` is how long a caller waits for a command. */
  constructor(
    private readonly backend: Backend<Stored>,
    private readonly timeoutMs: number,
  ) {
    this.remembered = new RememberedBudgets(backend.codec);
    this.stuck = backend.locks && new StuckBudgets(backend.locks);
    this.slackMs = Math.min(Math.ceil(timeoutMs / 2), HOUSEKEEPING_GRACE_MS);
  }

  /** Asks the server for its time. Call it at start-up, and now and then, since clocks drift. */
  async readClock(): Promise<number> {
    return (await this.read([])).serverMs;
  }

  /**
   * Runs the commands, and returns a result or an error for each, in order. One command's error does not fail the
   * others.
   */
  async run(commands: readonly StoreCommand[], takeQueued?: TakeQueued): Promise<(StoreResult | Error)[]> {
    const lockWaitMs = this.lockWaitMs * (this.stuck?.isEmpty ? 1 : SHORT_WAIT_SHARE);
    const batch = new Batch<Stored>(commands, lockWaitMs, takeQueued);
    try {
      if (!this.clock.isKnown) await this.readClock();
      if (this.stuck?.isEmpty === false) await this.stuck.recheck(batch.jobs);
      const serverMs = this.clock.nowMs();
      for (const job of batch.jobs) this.recall(job, serverMs);
      for (let attempt = 1; batch.dropUnservable(this.stuck); attempt++) await this.attempt(batch, attempt);
    } catch (error) {
      batch.fail(error);
    }
    return batch.jobs.map(({ answer }) => answer!);
  }

  /**
   * How long to wait for a lock: a quarter of the timeout, or up to 60% of it if round trips to the server are slow.
   */
  private get lockWaitMs(): number {
    const usualMs = Math.min(this.timeoutMs / 4, MAX_LOCK_WAIT_MS);
    const forTurnsMs = this.clock.isKnown ? LOCK_WAIT_ROUND_TRIPS * this.clock.roundTripMs : 0;
    return Math.min(Math.max(usualMs, forTurnsMs), this.timeoutMs * 0.6);
  }

  /**
   * Whether the event loop has idled so long since it showed `startIdleMs` that the work must have waited for other
   * processes. Busy time is left out, because the server's answer may then have arrived unread.
   */
  private hasQueued(startIdleMs: number): boolean {
    const waitedMs = performance.nodeTiming.idleTime - startIdleMs;
    return waitedMs > Math.max(QUEUED_ROUND_TRIPS * this.clock.roundTripMs, this.timeoutMs / 20);
  }

  private recall({ command, budgets }: Job<Stored>, serverMs: number): void {
    for (const budget of budgets) {
      const stored = this.remembered.get(budget.key);
      // Guess the remembered value, unless it has expired. An expired row may have been purged, so guess "empty"
      // instead.
      if (stored && this.backend.codec.purgeAtMs(stored) > (command.nowMs ?? serverMs))
        budget.assumed = stored;
    }
  }

  private async attempt(batch: Batch<Stored>, attempt: number): Promise<void> {
    const { locks } = this.backend;
    // Stop guessing after `MAX_GUESSES` misses, or after one slow miss: a conditional write waits for others' locks
    // too.
    if (attempt > MAX_GUESSES || (attempt > 1 && this.hasQueued(batch.startIdleMs))) {
      if (locks) this.contention.noteContended(batch.keys);
      else await backOff(new ConflictError('other processes kept changing the same budgets'), attempt);
    }
    try {
      if (locks && this.contention.isContended(batch.open)) return await this.lock(batch, locks);
      if (attempt === 1 && this.contention.areGuessesStale(batch.open))
        batch.confirm(await this.read(batch.keys, batch.lockWaitMs));
      await this.guess(batch);
    } catch (error) {
      batch.isConfirmed = false;
      if (error instanceof LockTimeoutError) await this.findStuck(batch);
      await backOff(error, attempt);
    }
  }

  private async guess(batch: Batch<Stored>): Promise<void> {
    const fromMs = this.clock.nowMs();
    let tentatives: TentativeResult<Stored>[] = [];
    for (const jobs of batch.groups) {
      const tentative = decide(jobs, this.backend.codec, fromMs);
      if (batch.isConfirmed && !changesAnything(tentative)) this.accept(tentative);
      else tentatives.push(tentative);
    }
    if (tentatives.length === 0) return;
    // If nothing would be written, as for refusals and peeks, a read is enough to confirm the guesses.
    if (!tentatives.some(changesAnything)) return batch.confirm(await this.read(batch.keys));

    const earliestMs = batch.open.reduce(
      (ms, { command }) => Math.min(ms, command.nowMs ?? fromMs),
      Infinity,
    );
    const terms = {
      fromMs,
      toMs: fromMs + this.slackMs,
      decidedAtMs: Math.floor(earliestMs),
      lockWaitMs: batch.lockWaitMs,
      assertAwaited: batch.assertAwaited,
    };
    const increments = this.backend.increment && !batch.isConfirmed && asIncrements(tentatives);
    if (increments) {
      const counts = await this.backend.increment!(increments, terms);
      tentatives = tentatives.filter(
        (tentative, index) => !this.acceptCount(tentative, increments[index], counts, fromMs),
      );
    }
    if (tentatives.length > 0) await this.write(batch, tentatives, terms);
  }

  /**
   * Returns whether the database applied this increment. If so, it answers the jobs from the count that it reported.
   */
  private acceptCount(
    tentative: TentativeResult<Stored>,
    increment: Increment<Stored>,
    counts: ReadonlyMap<string, number>,
    serverMs: number,
  ): boolean {
    const { codec } = this.backend;
    const count = counts.get(increment.key);
    if (count === undefined) return false;
    if (count !== increment.spent) {
      tentative.jobs[0].budgets[0].assumed = storedBefore(increment, count, codec);
      tentative = decide(tentative.jobs, codec, serverMs);
    }
    this.accept(tentative);
    return true;
  }

  private async write(
    batch: Batch<Stored>,
    tentatives: TentativeResult<Stored>[],
    terms: WriteTerms,
  ): Promise<void> {
    const askedAtMs = performance.now();
    const groups = tentatives.map(({ guesses }) => guesses);
    const result = await this.backend.writeIfUnchanged(groups, terms);
    if (!result) return batch.dropUnservable(this.stuck) ? this.lock(batch, this.backend.locks!) : undefined;
    if (!batch.isConfirmed) this.contention.noteMisses(result.missed.size, groups.length);
    if (result.reading) this.clock.observe(result.reading.serverMs, askedAtMs);
    for (let i = 0; i < tentatives.length; i++) if (!result.missed.has(i)) this.accept(tentatives[i]);
    const mustRead = !result.reading && result.missed.size > 0 && batch.dropUnservable(this.stuck);
    batch.confirm(mustRead ? await this.read(batch.keys) : result.reading);
  }

  private async lock(batch: Batch<Stored>, locks: Locks<Stored>): Promise<void> {
    const askedAtMs = performance.now();
    const startIdleMs = performance.nodeTiming.idleTime;
    let tentative!: TentativeResult<Stored>;
    const contendedKey = this.contention.isContended(batch.open) ? batch.busiestKey : undefined;
    const decideOn = ({ found, serverMs }: Reading<Stored>): readonly Guess<Stored>[] => {
      this.clock.observe(serverMs, askedAtMs);
      batch.addQueued(found);
      batch.dropUnservable(this.stuck);
      batch.assume(found);
      tentative = decide(batch.open, this.backend.codec, this.clock.nowMs());
      // If the lock was slow to get, keep using locks for this budget. A guess would wait in the same queue and then
      // miss.
      if (contendedKey && this.hasQueued(startIdleMs) && changesAnything(tentative))
        this.contention.noteContended([contendedKey]);
      return tentative.guesses;
    };
    const terms = { lockWaitMs: batch.lockWaitMs, sinceMs: batch.startMs, contendedKey };
    const unwrittenKeys = await locks.update(batch.keys, terms, decideOn);
    if (unwrittenKeys.length === 0) return this.accept(tentative);
    await this.repair(tentative, new Set(unwrittenKeys));
    throw new ConflictError('the lock on some budgets ended before they were written');
  }

  /**
   * Completes or refunds each job of which only some budgets were written. A job that was not applied stays unanswered,
   * to be tried again.
   */
  private async repair(
    { jobs, answers }: TentativeResult<Stored>,
    unwrittenKeys: ReadonlySet<string>,
  ): Promise<void> {
    const repairs = jobs.map((job, index) => repairOf(job, answers[index], unwrittenKeys));
    const commands = repairs.flatMap(({ command }) => command ?? []);
    const results = await this.run(commands);
    repairs.forEach(({ isApplied, command }, index) => {
      const result = command && results[commands.indexOf(command)];
      if (result && !('outcomes' in result)) jobs[index].answer = new UnconfirmedWriteError(result);
      else if (isApplied) jobs[index].answer = answers[index];
    });
  }

  private async findStuck(batch: Batch<Stored>): Promise<void> {
    await this.stuck?.findAmong(batch.keys, this.lockWaitMs * SHORT_WAIT_SHARE);
    // If no row is stuck, the server is just slow. Double the wait, because the same one would run out again.
    if (!this.stuck?.hasAny(budgetsOf(batch.open)))
      batch.lockWaitMs = Math.min(2 * batch.lockWaitMs, Math.max(MAX_LOCK_WAIT_MS, this.lockWaitMs));
  }

  private async read(keys: readonly string[], lockWaitMs?: number): Promise<Reading<Stored>> {
    const askedAtMs = performance.now();
    const reading = await this.backend.read(keys, lockWaitMs);
    this.clock.observe(reading.serverMs, askedAtMs);
    return reading;
  }

  private accept({ jobs, answers, guesses }: TentativeResult<Stored>): void {
    for (let i = 0; i < jobs.length; i++) jobs[i].answer = answers[i];
    for (const { key, assumed, next } of guesses) {
      const stored = next ?? assumed;
      if (stored) this.remembered.set(key, stored);
    }
  }
}
