import { setTimeout as delay } from 'node:timers/promises';
import {
  describeError,
  RateLimitConfigError,
  StoreUnavailableError,
  UnreadableBudgetError,
} from '../core/errors.js';
import { createLimit, DEFAULT_POLICY, MAX_REQUESTS } from '../core/policy.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';
import { createCharge } from './charge.js';
import { Deadlines } from './deadlines.js';
import type { LimiterEvents } from './events.js';

const FAILURES_TO_TRIP = 3;
const PROBE_INTERVAL_MS = 250;
/** Start-up may have a table to create, so it waits longer than a check does. */
const MIN_START_UP_WAIT_MS = 3000;

/** A probe writes, so that a store which has become read-only or full does not pass for healthy. */
const PROBE = createCharge(
  createLimit('probe', { ...DEFAULT_POLICY, windowSeconds: 1 }, 'route', 'the probe'),
  '',
  MAX_REQUESTS,
  1,
);

/**
 * Stands between the limiter and a shared store. An outage starts with a failed command and ends with a
 * good probe. After a few failures in a row, commands fail at once instead of waiting their turn.
 */
export class Breaker {
  private readonly deadlines: Deadlines;
  private readonly prober: NodeJS.Timeout;
  private outage: StoreUnavailableError | undefined;
  private failures = 0;
  private probing = false;
  private closed = false;

  /** Starts timers, so it must be called outside any request. */
  constructor(
    private readonly store: RateLimitStore,
    private readonly context: StoreContext,
    private readonly events: LimiterEvents,
  ) {
    this.deadlines = new Deadlines(context.timeoutMs);
    this.prober = setInterval(() => void this.probe(), PROBE_INTERVAL_MS).unref();
  }

  get isUp(): boolean {
    return this.outage === undefined;
  }

  async open(): Promise<void> {
    try {
      await within(Math.max(this.context.timeoutMs, MIN_START_UP_WAIT_MS), this.store.open?.(this.context));
    } catch (error) {
      if (error instanceof RateLimitConfigError) throw error;
      this.recordFailure(error);
    }
  }

  async execute(command: StoreCommand): Promise<StoreResult> {
    if (this.closed) throw new StoreUnavailableError('The app has shut down.');
    if (this.failures >= FAILURES_TO_TRIP) throw this.outage;
    const startMs = performance.now();
    try {
      const result = await this.send(command);
      this.failures = 0;
      this.events.emit('storeAnswered', performance.now() - startMs);
      return result;
    } catch (error) {
      throw error instanceof UnreadableBudgetError ? error : this.recordFailure(error);
    }
  }

  drain(): Promise<void> {
    return this.deadlines.drain();
  }

  async close(): Promise<void> {
    this.closed = true;
    clearInterval(this.prober);
    await this.drain();
    this.deadlines.close();
    await within(this.context.timeoutMs, this.store.close?.()).catch((error: unknown) =>
      this.context.warn(`The store did not close cleanly: ${describeError(error)}`),
    );
  }

  private send(command: StoreCommand): Promise<StoreResult> {
    return this.deadlines.limit(Promise.resolve(this.store.execute(command)), command);
  }

  private recordFailure(cause: unknown): Error {
    this.failures++;
    if (!this.outage) {
      this.outage = new StoreUnavailableError(`The rate limit store is down: ${describeError(cause)}`, {
        cause,
      });
      this.events.emit('storeDown', cause);
    }
    return this.outage;
  }

  private async probe(): Promise<void> {
    if (this.isUp || this.probing) return;
    this.probing = true;
    try {
      await this.send({ kind: 'consume', charges: [PROBE], nowMs: this.context.clock?.(), abandoned: false });
      this.failures = 0;
      this.outage = undefined;
      this.events.emit('storeUp');
    } catch (error) {
      this.recordFailure(error);
    } finally {
      this.probing = false;
    }
  }
}

async function within(timeoutMs: number, work: Promise<void> | undefined): Promise<void> {
  const done = new AbortController();
  const timeout = delay(timeoutMs, undefined, done).then(() => {
    throw new StoreUnavailableError(`the store did not answer within ${timeoutMs} ms`);
  });
  await Promise.race([work, timeout]).finally(() => done.abort());
}
