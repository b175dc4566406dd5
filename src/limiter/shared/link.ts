import { randomUUID } from 'node:crypto';
import { CommandSkippedError, describeError, RateLimitConfigError } from '../../core/errors.js';
import { StoreUnavailableError, UnreadableBudgetError } from '../../core/errors.js';
import { createLimit, DEFAULT_POLICY } from '../../core/policy.js';
import type { RecordStore } from '../../core/records.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../../core/store.js';
import { Timers } from '../../core/timers.js';
import { createCharge } from '../charges/charge.js';
import type { LimiterEvents } from '../reporting/events.js';
import { commandOf } from '../ledger/command.js';
import { Deadlines, StoreTimeoutError, timeoutError, type Wait } from './deadlines.js';
import { Failure, meansNotApplied, type Reply } from './reply.js';

const FAILURES_TO_STOP_SENDING = 3;
const PROBE_INTERVAL_MS = 250;
/**
 * The least time that start-up waits for the store. It is longer than a check waits, since a table may have to
 * be created.
 */
const MIN_START_UP_WAIT_MS = 3000;
/**
 * If the store fails again within this time (plus the timeout) after an outage, it must then work for that long
 * before it is reported as back. This stops an unstable store from filling the log. Commands still go to it
 * meanwhile.
 */
const STABLE_MS = 3000;

const PROBE = createLimit('probe', { ...DEFAULT_POLICY, windowSeconds: 1 }, 'route', 'the probe');

/**
 * Who sent a command: a `caller` that awaits it, a health `probe`, or the `background` write-back. A background
 * failure does not start an outage by itself, because it may concern only one budget.
 */
export type Sender = 'caller' | 'probe' | 'background';

/** A command in flight. `ended` is the promise that `Link.send` returned for it. */
interface CommandWait extends Wait {
  readonly sender: Sender;
  ended?: Promise<unknown>;
}

/**
 * Sends commands to the shared store, each with a deadline, and knows whether the store is down. An outage
 * starts when the store fails a command, or answers none for a whole timeout. It ends when a probe succeeds.
 */
export class Link {
  readonly deadlines: Deadlines;
  /**
   * The error that describes the current outage, or undefined while the store is up. Its `cause` is the first
   * failure.
   */
  outage: StoreUnavailableError | undefined;
  /**
   * Set after `FAILURES_TO_STOP_SENDING` failures in a row. Until the store answers a probe, every other
   * command then gets this failure at once, without being sent.
   */
  standingFailure: Failure | undefined;
  /** How many commands the store has answered. */
  answers = 0;

  private readonly timers = new Timers();
  private probeTimer: NodeJS.Timeout | undefined;
  private failuresInARow = 0;
  private outageEndedAtMs = -Infinity;
  private outageLastsUntilMs = -Infinity;
  private isClosed = false;

  constructor(
    private readonly store: RateLimitStore,
    private readonly context: StoreContext,
    private readonly events: LimiterEvents,
  ) {
    this.deadlines = new Deadlines(context.timeoutMs);
  }

  /** Whether the store has failed since it last answered. */
  get isFailing(): boolean {
    return this.failuresInARow > 0;
  }

  async open(): Promise<void> {
    try {
      const timeoutMs = Math.max(this.context.timeoutMs, MIN_START_UP_WAIT_MS);
      await this.deadlines.limit(Promise.resolve(this.store.open?.(this.context)), undefined, timeoutMs);
    } catch (error) {
      if (error instanceof RateLimitConfigError) throw error;
      this.recordFailure(error);
    }
  }

  /**
   * Sends a command with a timeout, and resolves to what `onReply` returns. `onReply` is called synchronously
   * as soon as the result or failure is known. A caller that has already used up part of its timeout passes the
   * `deadlines.nowMs` at which it began as `sinceMs`.
   */
  send<T>(
    command: StoreCommand,
    onReply: (reply: Reply) => T | Promise<T>,
    sender: Sender = 'caller',
    sinceMs?: number,
  ): T | Promise<T> {
    if (this.standingFailure && (sender !== 'probe' || this.isClosed)) return onReply(this.standingFailure);
    const { deadlines, answers, context } = this;
    // Measure the latency only if something listens for it, since reading the clock adds to the cost of every
    // check.
    const startMs = this.events.listenerCount('storeAnswered') > 0 ? performance.now() : undefined;
    let wait!: CommandWait;
    const ended = new Promise<T>((resolve, reject) => {
      let call: Promise<StoreResult> | undefined;
      const end = (result: StoreResult | undefined, error?: unknown): void => {
        if (!deadlines.end(wait)) return;
        try {
          if (result) this.recordAnswer(startMs);
          else command.abandoned = true;
          // The store was silent if it answered nothing for a whole timeout. With `sinceMs`, it had less time
          // than that.
          const wasSilent = this.answers === answers && sinceMs === undefined;
          resolve(onReply(result ?? this.failureOf(error, call, sender, wasSilent)));
        } catch (fault) {
          reject(fault as Error);
        }
      };
      const fail = (error: unknown): void => end(undefined, error);
      const endsAtMs = (sinceMs ?? deadlines.nowMs) + context.timeoutMs;
      const onTimeout = (): void => fail(timeoutError(context.timeoutMs));
      wait = { endsAtMs, onTimeout, previous: undefined, next: undefined, sender, ended: undefined };
      deadlines.begin(wait);
      try {
        (call = Promise.resolve(this.store.execute(command))).then(end, fail);
      } catch (error) {
        fail(error);
      }
    });
    return (wait.ended = ended);
  }

  /**
   * Tests the store with a small write, and ends the outage if that succeeds. Resolves to the failure if it
   * does not. It writes, so that a read-only or full store fails the test. Each probe uses a new key, so that
   * one locked row or lost cluster node cannot make every probe fail.
   */
  async probe(sinceMs?: number): Promise<Failure | undefined> {
    const command = commandOf('consume', [createCharge(PROBE, randomUUID(), 1, 1)], this.context.clock);
    const reply = await this.send(command, (reply) => reply, 'probe', sinceMs);
    if (reply instanceof Failure) return reply;
    if (!this.outage || performance.now() < this.outageLastsUntilMs) return undefined;
    this.outage = undefined;
    this.outageEndedAtMs = performance.now();
    this.events.emit('storeUp');
  }

  /**
   * Wraps the store's `records`, so that each call settles within the timeout, and fails with a
   * `StoreUnavailableError`.
   */
  timed(records: RecordStore): RecordStore {
    const call = async <T>(work: () => Promise<T>): Promise<T> => {
      if (this.standingFailure) throw this.standingFailure.error;
      return this.deadlines.limit(work()).catch((cause: unknown) => {
        // Probe the store, so that a process with no requests also notices an outage, when its poll for
        // overrides fails.
        this.scheduleProbe();
        if (cause instanceof StoreUnavailableError) throw cause;
        throw new StoreUnavailableError(`The rate limit store failed: ${describeError(cause)}`, { cause });
      });
    };
    return {
      put: (collection, record) => call(() => records.put(collection, record)),
      remove: (collection, id) => call(() => records.remove(collection, id)),
      list: (collection) => call(() => records.list(collection)),
    };
  }

  /** Resolves once the callers' commands that are in flight now have been answered or have timed out. */
  async drain(): Promise<void> {
    const waits = this.deadlines.open as CommandWait[];
    await Promise.allSettled(waits.flatMap(({ sender, ended }) => (sender === 'caller' ? ended! : [])));
  }

  /**
   * Stops sending commands, waits for those in flight, and closes the store. If the store is failing, it does
   * not wait for the close to finish.
   */
  async close(): Promise<void> {
    if (this.isClosed) return;
    this.isClosed = true;
    this.standingFailure = new Failure(new CommandSkippedError('down', 'The app has shut down.'));
    clearTimeout(this.probeTimer);
    await this.drain();
    try {
      await this.deadlines.limit(
        Promise.resolve(this.store.close?.()),
        this.isFailing ? -Infinity : undefined,
      );
    } catch (error) {
      this.context.warn(`The store did not close cleanly: ${describeError(error)}`);
    }
    this.deadlines.close();
  }

  /**
   * Turns a command's error into a `Failure`, and starts an outage if the error shows that the store is down.
   * `wasSilent` is true if the store answered no other command during this one's whole timeout.
   */
  private failureOf(
    error: unknown,
    call: Promise<StoreResult> | undefined,
    sender: Sender,
    wasSilent: boolean,
  ): Failure {
    const unknownCall = meansNotApplied(error) ? undefined : call;
    const skipped = error instanceof CommandSkippedError ? error : undefined;
    if (this.isClosed || error instanceof UnreadableBudgetError || skipped?.reason === 'locked')
      return new Failure(error, unknownCall);
    if (skipped && skipped.reason !== 'down') {
      // The store dropped the command from its queue, which normally means only that it is busy. A store that
      // hangs does that too, so count it as a failure if there is an outage and nothing else was answered.
      if (this.outage && wasSilent) this.recordFailure(error);
      return new Failure(error);
    }
    if (sender === 'background' || (error instanceof StoreTimeoutError && !wasSilent)) {
      // Do not start an outage yet, since the store may only be busy with other commands. A probe will tell.
      this.scheduleProbe();
      return new Failure(error, unknownCall);
    }
    const outage = this.recordFailure(skipped?.cause ?? error);
    return unknownCall ? new Failure(outage, unknownCall) : notSentIn(outage);
  }

  private recordAnswer(startMs: number | undefined): void {
    this.answers++;
    this.failuresInARow = 0;
    if (!this.isClosed) this.standingFailure = undefined;
    if (startMs !== undefined) this.events.emit('storeAnswered', performance.now() - startMs);
  }

  private recordFailure(cause: unknown): StoreUnavailableError {
    const nowMs = performance.now();
    const stableMs = STABLE_MS + this.context.timeoutMs;
    if (nowMs < Math.max(this.outageEndedAtMs + stableMs, this.outageLastsUntilMs))
      this.outageLastsUntilMs = nowMs + stableMs;
    const isNew = !this.outage;
    const message = `The rate limit store is down: ${describeError(cause)}`;
    const outage = (this.outage ??= new StoreUnavailableError(message, { cause }));
    if (++this.failuresInARow >= FAILURES_TO_STOP_SENDING) this.standingFailure ??= notSentIn(outage);
    this.scheduleProbe();
    try {
      if (isNew) this.events.emit('storeDown', cause);
    } catch {
      // The app's logger threw. The check must be decided all the same, and there is nowhere to report it.
    }
    return outage;
  }

  /** Probes the store after `PROBE_INTERVAL_MS`, and repeats that for as long as there is an outage. */
  private scheduleProbe(): void {
    if (this.isClosed) return;
    this.probeTimer ??= this.timers.after(PROBE_INTERVAL_MS, async () => {
      await this.probe();
      this.probeTimer = undefined;
      if (this.outage) this.scheduleProbe();
    });
  }
}

function notSentIn({ message, cause }: StoreUnavailableError): Failure {
  return new Failure(new CommandSkippedError('down', message, { cause }));
}
