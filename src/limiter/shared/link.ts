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
/** Start-up may have a table to create, so it waits longer than a check does. */
const MIN_START_UP_WAIT_MS = 3000;
/**
 * A store that fails again this soon after an outage (plus the timeout) must then go as long without a failure
 * before it is reported as back, so that one which half works does not fill the log. It is used meanwhile.
 */
const CALM_MS = 3000;

const PROBE = createLimit('probe', { ...DEFAULT_POLICY, windowSeconds: 1 }, 'route', 'the probe');

/** Who waits for a command. One of the `background` may fail again and again on one budget, so that is no outage. */
export type Sender = 'caller' | 'probe' | 'background';

/** A command that has been sent, and the promise of what was made of its reply. */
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
  /** Set for as long as the store is down. Its `cause` is the first failure. */
  outage: StoreUnavailableError | undefined;
  /** Set after a few failures in a row. It is then the reply to every command but a probe, and none is sent. */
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
   * Sends a command, and resolves to what `onReply` makes of its reply. `onReply` runs the moment that the
   * reply is known. A caller that has already waited gives the `deadlines.nowMs` at which it began.
   */
  send<T>(
    command: StoreCommand,
    onReply: (reply: Reply) => T | Promise<T>,
    sender: Sender = 'caller',
    sinceMs?: number,
  ): T | Promise<T> {
    if (this.standingFailure && (sender !== 'probe' || this.isClosed)) return onReply(this.standingFailure);
    const { deadlines, answers, context } = this;
    // Reading the clock is not free, so it is left out unless somebody measures.
    const startMs = this.events.listenerCount('storeAnswered') > 0 ? performance.now() : undefined;
    let wait!: CommandWait;
    const ended = new Promise<T>((resolve, reject) => {
      let call: Promise<StoreResult> | undefined;
      const end = (result: StoreResult | undefined, error?: unknown): void => {
        if (!deadlines.end(wait)) return;
        try {
          if (result) this.recordAnswer(startMs);
          else command.abandoned = true;
          // A command that first waited elsewhere has not given the store a whole timeout.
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
   * Tries a small write, so that a store which is read-only or full does not pass for healthy. Each probe has
   * a new key, so that no one locked row or lost cluster node can keep the whole store out of use.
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

  /** The store's records, where each call ends within the timeout and rejects with a `StoreUnavailableError`. */
  timed(records: RecordStore): RecordStore {
    const call = async <T>(work: () => Promise<T>): Promise<T> => {
      if (this.standingFailure) throw this.standingFailure.error;
      return this.deadlines.limit(work()).catch((cause: unknown) => {
        // A process with no traffic learns of an outage in this way.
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

  /** Sends nothing more, and closes the store. One that is failing has had its timeout, and is not waited for. */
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

  /** `wasSilent` tells that the store answered nothing else during the command's whole timeout. */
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
      // A store that hangs sheds its queue too, so during an outage that counts against it.
      if (this.outage && wasSilent) this.recordFailure(error);
      return new Failure(error);
    }
    if (sender === 'background' || (error instanceof StoreTimeoutError && !wasSilent)) {
      // The store may be busy with others, or may have only just stopped. A probe tells which.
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
    const calmMs = CALM_MS + this.context.timeoutMs;
    if (nowMs < Math.max(this.outageEndedAtMs + calmMs, this.outageLastsUntilMs))
      this.outageLastsUntilMs = nowMs + calmMs;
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

  /** Probes after a pause, and again for as long as the outage lasts. */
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
