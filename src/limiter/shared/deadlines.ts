import { StoreUnavailableError } from '../../core/errors.js';
import { Timers } from '../../core/timers.js';
import { type Linked, Ring } from './ring.js';

const TICKS_PER_TIMEOUT = 20;

/** The store did not answer in time. It may still have applied the command. */
export class StoreTimeoutError extends StoreUnavailableError {}

/** A store call that `Deadlines` is timing. */
export interface Wait extends Linked {
  /** When the call times out, on the clock of `Deadlines.nowMs`. */
  readonly endsAtMs: number;
  readonly onTimeout: () => void;
}

/**
 * Times out store calls, with one timer for all of them that runs only while any are open. Its clock, `nowMs`,
 * barely advances while the event loop is blocked, because the store's answer may then have arrived unread.
 */
export class Deadlines {
  /** The clock for timeouts, in ms. It advances on each tick of the timer, by at most two ticks' length. */
  nowMs = 0;

  private readonly waits = new Ring<Wait>();
  private readonly timers = new Timers();
  private readonly tickMs: number;
  private ticker: NodeJS.Timeout | undefined;

  constructor(private readonly timeoutMs: number) {
    this.tickMs = Math.ceil(timeoutMs / TICKS_PER_TIMEOUT);
  }

  /** Settles as `call` does, or rejects with a `StoreTimeoutError` once `timeoutMs` has passed since `sinceMs`. */
  limit<T>(call: Promise<T>, sinceMs: number = this.nowMs, timeoutMs: number = this.timeoutMs): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const onTimeout = (): void => reject(timeoutError(timeoutMs));
      const wait = { endsAtMs: sinceMs + timeoutMs, onTimeout, previous: undefined, next: undefined };
      this.begin(wait);
      call.then(
        (value) => (this.end(wait), resolve(value)),
        (error: Error) => (this.end(wait), reject(error)),
      );
    });
  }

  /** Calls the wait's `onTimeout` when its time comes, unless `end` is called first. */
  begin(wait: Wait): void {
    if (this.waits.isEmpty) (this.ticker ??= this.scheduleTick()).ref();
    this.waits.add(wait);
  }

  /** Stops timing a wait. Returns false if it had already ended. */
  end(wait: Wait): boolean {
    const wasOpen = this.waits.delete(wait);
    if (this.waits.isEmpty) this.ticker?.unref();
    return wasOpen;
  }

  /** The waits that have not ended, oldest first. */
  get open(): Wait[] {
    return this.waits.toArray();
  }

  /** Times out every wait now. */
  close(): void {
    this.expireBy(Infinity);
    clearTimeout(this.ticker);
    this.ticker = undefined;
  }

  private scheduleTick(): NodeJS.Timeout {
    const startMs = performance.now();
    return this.timers.after(this.tickMs, () => {
      this.nowMs += Math.min(performance.now() - startMs, 2 * this.tickMs);
      // Also expire the waits that are due within half a tick. Timeouts are noticed only on ticks, so they
      // would otherwise tend to fire late.
      this.expireBy(this.nowMs + this.tickMs / 2);
      this.ticker = this.waits.isEmpty ? undefined : this.scheduleTick().ref();
    });
  }

  private expireBy(timeMs: number): void {
    for (const wait of this.open) {
      if (wait.endsAtMs > timeMs) continue;
      wait.onTimeout();
      this.end(wait);
    }
  }
}

export function timeoutError(timeoutMs: number): StoreTimeoutError {
  return new StoreTimeoutError(`the store did not answer within ${timeoutMs} ms`);
}
