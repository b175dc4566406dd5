import { StoreUnavailableError } from '../core/errors.js';

const TICKS_PER_TIMEOUT = 20;

interface Wait {
  readonly sinceMs: number;
  readonly timeoutMs: number;
  readonly task: { abandoned: boolean };
  readonly reject: (error: Error) => void;
}

/**
 * Times out store calls with one timer, made at start-up. Its time stands still while the event loop is
 * stalled, because the store's answer may then be waiting unread.
 */
export class Deadlines {
  private readonly waits = new Map<Wait, Promise<unknown>>();
  private readonly tickMs: number;
  private readonly ticker: NodeJS.Timeout;
  private responsiveMs = 0;
  private lastTickMs = performance.now();

  constructor(private readonly timeoutMs: number) {
    this.tickMs = Math.ceil(timeoutMs / TICKS_PER_TIMEOUT);
    this.ticker = setInterval(() => this.tick(), this.tickMs).unref();
  }

  /** The time that waits are counted in. */
  get nowMs(): number {
    return this.responsiveMs;
  }

  /** Settles as `call` does or, within the timeout, marks `task` abandoned and rejects. */
  limit<T>(
    call: Promise<T>,
    task: { abandoned: boolean },
    sinceMs: number = this.responsiveMs,
    timeoutMs: number = this.timeoutMs,
  ): Promise<T> {
    let wait!: Wait;
    const answer = new Promise<T>((resolve, reject) => {
      wait = { sinceMs, timeoutMs, task, reject };
      call.then(resolve, reject);
    });
    const end = (): void => {
      if (this.waits.delete(wait) && this.waits.size === 0) this.ticker.unref();
    };
    if (this.waits.set(wait, answer).size === 1) this.ticker.ref();
    answer.then(end, end);
    return answer;
  }

  /** Resolves once the calls now in flight have been answered or have timed out. */
  async drain(): Promise<void> {
    await Promise.allSettled([...this.waits.values()]);
  }

  close(): void {
    clearInterval(this.ticker);
  }

  private tick(): void {
    const nowMs = performance.now();
    this.responsiveMs += Math.min(nowMs - this.lastTickMs, 2 * this.tickMs);
    this.lastTickMs = nowMs;
    for (const { sinceMs, timeoutMs, task, reject } of this.waits.keys()) {
      // Counted from a tick, and noticed at a tick: half a tick keeps that inside the timeout.
      if (this.responsiveMs - sinceMs < timeoutMs - this.tickMs / 2) continue;
      task.abandoned = true;
      reject(new StoreUnavailableError(`the store did not answer within ${timeoutMs} ms`));
    }
  }
}
