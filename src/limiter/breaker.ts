import { randomUUID } from 'node:crypto';
import {
  describeError,
  RateLimitConfigError,
  StoreUnavailableError,
  UnreadableBudgetError,
} from '../core/errors.js';
import { createLimit, DEFAULT_POLICY } from '../core/policy.js';
import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';
import { createCharge } from './charge.js';
import { Deadlines } from './deadlines.js';
import type { LimiterEvents } from './events.js';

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
 * Stands between the limiter and a shared store. An outage starts with a failed command and ends with a
 * good probe. After a few failures in a row, commands fail at once instead of waiting their turn.
 */
export class Breaker {
  private readonly deadlines: Deadlines;
  private readonly prober: NodeJS.Timeout;
  private outage: StoreUnavailableError | undefined;
  private failures = 0;
  private endedAtMs = -Infinity;
  private endsNoSoonerThanMs = -Infinity;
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

  /** The time that timeouts are counted in. */
  get nowMs(): number {
    return this.deadlines.nowMs;
  }

  async open(): Promise<void> {
    try {
      await this.waitFor(
        this.store.open?.(this.context),
        Math.max(this.context.timeoutMs, MIN_START_UP_WAIT_MS),
      );
    } catch (error) {
      if (error instanceof RateLimitConfigError) throw error;
      this.recordFailure(error);
    }
  }

  /** A caller that has already waited gives the `nowMs` at which it began. */
  async execute(command: StoreCommand, sinceMs?: number): Promise<StoreResult> {
    if (this.closed) throw new StoreUnavailableError('The app has shut down.');
    if (this.failures >= FAILURES_TO_TRIP) throw this.outage;
    const startMs = performance.now();
    try {
      const result = await this.send(command, sinceMs);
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
    if (this.closed) return;
    this.closed = true;
    clearInterval(this.prober);
    await this.drain();
    try {
      await this.waitFor(this.store.close?.(), this.context.timeoutMs);
    } catch (error) {
      this.context.warn(`The store did not close cleanly: ${describeError(error)}`);
    }
    this.deadlines.close();
  }

  private send(command: StoreCommand, sinceMs?: number): Promise<StoreResult> {
    return this.deadlines.limit(Promise.resolve(this.store.execute(command)), command, sinceMs);
  }

  private waitFor(work: Promise<void> | undefined, timeoutMs: number): Promise<void> {
    return this.deadlines.limit(Promise.resolve(work), { abandoned: false }, undefined, timeoutMs);
  }

  private recordFailure(cause: unknown): Error {
    const nowMs = performance.now();
    const calmMs = CALM_MS + this.context.timeoutMs;
    if (nowMs < this.endedAtMs + calmMs || nowMs < this.endsNoSoonerThanMs) {
      this.endsNoSoonerThanMs = nowMs + calmMs;
    }
    this.failures++;
    if (!this.outage) {
      this.outage = new StoreUnavailableError(`The rate limit store is down: ${describeError(cause)}`, {
        cause,
      });
      this.events.emit('storeDown', cause);
    }
    return this.outage;
  }

  /**
   * A probe writes, so that a store which has become read-only or full does not pass for healthy. Each has
   * a new key, so that no one locked row or lost cluster node can keep the whole store out of use.
   */
  private async probe(): Promise<void> {
    if (this.isUp || this.probing) return;
    this.probing = true;
    try {
      const charges = [createCharge(PROBE, randomUUID(), 1, 1)];
      await this.send({ kind: 'consume', charges, nowMs: this.context.clock?.(), abandoned: false });
      this.failures = 0;
      if (performance.now() >= this.endsNoSoonerThanMs) this.endOutage();
    } catch (error) {
      this.recordFailure(error);
    } finally {
      this.probing = false;
    }
  }

  private endOutage(): void {
    this.outage = undefined;
    this.endedAtMs = performance.now();
    this.events.emit('storeUp');
  }
}
