import { randomUUID } from 'node:crypto';
import { CommandSkippedError, describeError, RateLimitConfigError } from '../../core/errors.js';
import { StoreUnavailableError, UnreadableBudgetError } from '../../core/errors.js';
import { createLimit, DEFAULT_POLICY } from '../../core/policy.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../../core/store.js';
import { Timers } from '../../core/timers.js';
import { createCharge } from '../charge.js';
import type { LimiterEvents } from '../events.js';
import { commandOf } from './command.js';
import { Deadlines, StoreTimeoutError } from './deadlines.js';

const FAILURES_TO_TRIP = 3;
const PROBE_INTERVAL_MS = 250;
/** Start-up may have a table to create, so it waits longer than a check does. */
const MIN_START_UP_WAIT_MS = 3000;
/**
 * A store that fails again this soon after an outage, plus the timeout, must then go as long without a
 * failure before it counts as back. So one that half works does not fill the log. Checks use it meanwhile.
 */
const CALM_MS = 3000;

const PROBE = createLimit('probe', { ...DEFAULT_POLICY, windowSeconds: 1 }, 'route', 'the probe');

/**
 * Stands between the limiter and a shared store. An outage starts when the store fails a command, or answers
 * none for a whole timeout, and ends with a good probe. After a few failures in a row, commands fail at once.
 */
export class Breaker {
  readonly deadlines: Deadlines;
  /** Set for as long as the store is down. Its `cause` is the first failure. */
  outage: StoreUnavailableError | undefined;

  private readonly timers = new Timers();
  private readonly failedCalls = new WeakMap<StoreCommand, Promise<StoreResult>>();
  /** What commands get while they are not even sent. */
  private refusal: CommandSkippedError | undefined;
  private prober: NodeJS.Timeout | undefined;
  private answers = 0;
  private failures = 0;
  private endedAtMs = -Infinity;
  private endsNoSoonerThanMs = -Infinity;
  private isClosed = false;

  constructor(
    private readonly store: RateLimitStore,
    private readonly context: StoreContext,
    private readonly events: LimiterEvents,
  ) {
    this.deadlines = new Deadlines(context.timeoutMs);
  }

  async open(): Promise<void> {
    try {
      const timeoutMs = Math.max(this.context.timeoutMs, MIN_START_UP_WAIT_MS);
      await this.deadlines.limit(
        Promise.resolve(this.store.open?.(this.context)),
        undefined,
        undefined,
        timeoutMs,
      );
    } catch (error) {
      if (error instanceof RateLimitConfigError) throw error;
      this.recordFailure(error);
    }
  }

  /** Throws if a command would not be sent. */
  assertSending(): void {
    if (this.refusal) throw this.refusal;
  }

  /** A caller that has already waited gives the `deadlines.nowMs` at which it began. */
  execute(command: StoreCommand, sinceMs?: number): Promise<StoreResult> {
    return this.refusal ? Promise.reject(this.refusal) : this.send(command, sinceMs, this.judge);
  }

  /** For work in the background, which may fail again and again on one budget. That alone is no outage. */
  executeAside(command: StoreCommand): Promise<StoreResult> {
    return this.refusal ? Promise.reject(this.refusal) : this.send(command, undefined, this.suspect);
  }

  /** For a command that failed: the store's own promise, which may yet tell. Undefined if it had no effect. */
  fateOf(command: StoreCommand): Promise<StoreResult> | undefined {
    return this.failedCalls.get(command);
  }

  /** Resolves once the commands now in flight have been answered or have timed out. */
  drain(): Promise<void> {
    return this.deadlines.drain((task) => 'charges' in task);
  }

  /** Sends nothing more, and gives the store until a timeout after `sinceMs` to finish. */
  async close(sinceMs: number): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    this.refusal = new CommandSkippedError('down', 'The app has shut down.');
    clearTimeout(this.prober);
    // The store is closed even if what is in flight times out.
    await this.deadlines.limit(this.drain(), undefined, sinceMs).catch(() => undefined);
    try {
      await this.deadlines.limit(Promise.resolve(this.store.close?.()), undefined, sinceMs);
    } catch (error) {
      this.context.warn(`The store did not close cleanly: ${describeError(error)}`);
    }
    this.deadlines.close();
  }

  /** Sends a command, and leaves it to `onFailure` what a failure means. */
  private send(
    command: StoreCommand,
    sinceMs: number | undefined,
    onFailure: (error: unknown, wasSilent: boolean) => unknown,
  ): Promise<StoreResult> {
    const answersBefore = this.answers;
    // Reading the clock twice is not free, so it is left out unless somebody measures.
    const startMs = this.events.listenerCount('storeAnswered') > 0 ? performance.now() : undefined;
    // This is `deadlines.limit` written out, which saves each check a promise.
    return new Promise((resolve, reject) => {
      let call: Promise<StoreResult> | undefined;
      const succeed = (result: StoreResult): void => {
        if (!this.deadlines.end(wait)) return;
        resolve(result);
        this.recordAnswer();
        if (startMs !== undefined) this.events.emit('storeAnswered', performance.now() - startMs);
      };
      const fail = (error: unknown): void => {
        if (!this.deadlines.end(wait)) return;
        if (call && !hadNoEffect(error)) this.failedCalls.set(command, call);
        try {
          // A command that first waited elsewhere has not given the store a whole timeout.
          reject(onFailure.call(this, error, this.answers === answersBefore && sinceMs === undefined));
        } catch (loggerError) {
          reject(loggerError);
        }
      };
      const wait = this.deadlines.begin(command, fail, sinceMs);
      try {
        (call = Promise.resolve(this.store.execute(command))).then(succeed, fail);
      } catch (error) {
        fail(error);
      }
    });
  }

  /** The store may have been busy with others, or have only just stopped. A probe tells which. */
  suspect(error: unknown): unknown {
    this.scheduleProbe();
    return error;
  }

  /** Tells an outage from a queue or one bad budget, and returns the error for the caller. */
  judge(error: unknown, wasSilent: boolean): unknown {
    const isSkipped = error instanceof CommandSkippedError;
    if (error instanceof UnreadableBudgetError || (isSkipped && error.reason === 'locked')) return error;
    if (isSkipped && error.reason === 'down') {
      this.recordFailure(error.cause ?? error);
      return error;
    }
    if (isSkipped) {
      // A store that hangs sheds its queue too, so in an outage that counts against it.
      if (this.outage && wasSilent) this.recordFailure(error);
      return error;
    }
    return error instanceof StoreTimeoutError && !wasSilent ? this.suspect(error) : this.recordFailure(error);
  }

  private recordAnswer(): void {
    this.answers++;
    this.failures = 0;
    if (!this.isClosed) this.refusal = undefined;
  }

  private recordFailure(cause: unknown): Error {
    const nowMs = performance.now();
    const calmMs = CALM_MS + this.context.timeoutMs;
    if (nowMs < this.endedAtMs + calmMs || nowMs < this.endsNoSoonerThanMs) {
      this.endsNoSoonerThanMs = nowMs + calmMs;
    }
    if (!this.outage) {
      this.outage = new StoreUnavailableError(`The rate limit store is down: ${describeError(cause)}`, {
        cause,
      });
      this.events.emit('storeDown', cause);
    }
    if (++this.failures >= FAILURES_TO_TRIP)
      this.refusal ??= new CommandSkippedError('down', this.outage.message, { cause: this.outage.cause });
    this.scheduleProbe();
    return this.outage;
  }

  private scheduleProbe(): void {
    if (!this.isClosed) this.prober ??= this.timers.after(PROBE_INTERVAL_MS, () => void this.probe());
  }

  /**
   * A probe writes, so that a store which has become read-only or full does not pass for healthy. Each has
   * a new key, so that no one locked row or lost cluster node can keep the whole store out of use.
   */
  private async probe(): Promise<void> {
    const charges = [createCharge(PROBE, randomUUID(), 1, 1)];
    const command = commandOf('consume', charges, this.context.clock);
    const [{ status }] = await Promise.allSettled([this.send(command, undefined, this.judge)]);
    this.prober = undefined;
    if (!this.outage) return;
    if (status === 'rejected' || performance.now() < this.endsNoSoonerThanMs) return this.scheduleProbe();
    this.outage = undefined;
    this.endedAtMs = performance.now();
    this.events.emit('storeUp');
  }
}

export function hadNoEffect(error: unknown): boolean {
  return error instanceof CommandSkippedError || error instanceof UnreadableBudgetError;
}
