import { StoreUnavailableError } from '../../core/errors.js';
import { Timers } from '../../core/timers.js';

const TICKS_PER_TIMEOUT = 20;

/** The caller stopped waiting. What it asked for may still have happened. */
export class StoreTimeoutError extends StoreUnavailableError {}

interface Wait {
  readonly sinceMs: number;
  readonly timeoutMs: number;
  readonly task: { abandoned: boolean };
  readonly reject: (error: Error) => void;
}

/**
 * Times out store calls with one timer, which runs while there are any. Its time stands still while the
 * event loop is stalled, because the store's answer may then be waiting unread.
 */
export class Deadlines {
  /** The time that waits are counted in. */
  nowMs = 0;

  private readonly waits = new Map<Wait, Promise<unknown>>();
  private readonly timers = new Timers();
  private readonly tickMs: number;
  private ticker: NodeJS.Timeout | undefined;

  constructor(private readonly timeoutMs: number) {
    this.tickMs = Math.ceil(timeoutMs / TICKS_PER_TIMEOUT);
  }

  /** Ends as `call` does or, within the timeout, marks `task` abandoned and rejects. */
  limit<T>(
    call: Promise<T>,
    task: { abandoned: boolean } = { abandoned: false },
    sinceMs: number = this.nowMs,
    timeoutMs: number = this.timeoutMs,
  ): Promise<T> {
    let wait!: Wait;
    const answer = new Promise<T>((resolve, reject) => {
      wait = { sinceMs, timeoutMs, task, reject };
      call.then(
        (value) => (this.end(wait), resolve(value)),
        (error: Error) => (this.end(wait), reject(error)),
      );
    });
    if (this.waits.set(wait, answer).size === 1) (this.ticker ??= this.scheduleTick()).ref();
    return answer;
  }

  /** Resolves once the tasks now in flight that are `isChosen` have been answered or have timed out. */
  async drain(isChosen: (task: object) => boolean): Promise<void> {
    await Promise.allSettled(
      [...this.waits].flatMap(([{ task }, answer]) => (isChosen(task) ? [answer] : [])),
    );
  }

  close(): void {
    clearTimeout(this.ticker);
    this.ticker = undefined;
    for (const wait of this.waits.keys()) this.expire(wait);
  }

  private scheduleTick(): NodeJS.Timeout {
    const startMs = performance.now();
    return this.timers.after(this.tickMs, () => this.tick(performance.now() - startMs));
  }

  private tick(elapsedMs: number): void {
    this.nowMs += Math.min(elapsedMs, 2 * this.tickMs);
    for (const wait of this.waits.keys()) {
      // Counted from a tick, and noticed at a tick: half a tick keeps that inside the timeout.
      if (this.nowMs - wait.sinceMs >= wait.timeoutMs - this.tickMs / 2) this.expire(wait);
    }
    this.ticker = this.waits.size > 0 ? this.scheduleTick().ref() : undefined;
  }

  private end(wait: Wait): void {
    if (this.waits.delete(wait) && this.waits.size === 0) this.ticker?.unref();
  }

  private expire(wait: Wait): void {
    this.end(wait);
    wait.task.abandoned = true;
    wait.reject(new StoreTimeoutError(`the store did not answer within ${wait.timeoutMs} ms`));
  }
}
