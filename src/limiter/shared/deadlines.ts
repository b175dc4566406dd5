import { StoreUnavailableError } from '../../core/errors.js';
import { Timers } from '../../core/timers.js';
import { type Linked, Ring } from './ring.js';

const TICKS_PER_TIMEOUT = 20;

/** The caller stopped waiting. What it asked for may still have happened. */
export class StoreTimeoutError extends StoreUnavailableError {}

/** One call that is being timed. */
export interface Wait extends Linked {
  /** By `Deadlines.nowMs`. */
  readonly endsAtMs: number;
  readonly onTimeout: () => void;
}

/**
 * Times out store calls with one timer, which runs while there are any. Its time stands still while the
 * event loop is stalled, because the store's answer may then be waiting unread.
 */
export class Deadlines {
  /** The time that waits are counted in. */
  nowMs = 0;

  private readonly waits = new Ring<Wait>();
  private readonly timers = new Timers();
  private readonly tickMs: number;
  private ticker: NodeJS.Timeout | undefined;

  constructor(private readonly timeoutMs: number) {
    this.tickMs = Math.ceil(timeoutMs / TICKS_PER_TIMEOUT);
  }

  /** Settles as `call` does, or rejects with a `StoreTimeoutError` a timeout after `sinceMs`. */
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

  /** Returns false if the wait had already ended. */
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
      // A wait is counted from a tick and noticed at a tick. Half a tick early keeps that inside the timeout.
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
