import { StoreUnavailableError } from '../../core/errors.js';
import { Timers } from '../../core/timers.js';

const TICKS_PER_TIMEOUT = 20;

/** The caller stopped waiting. What it asked for may still have happened. */
export class StoreTimeoutError extends StoreUnavailableError {}

/** One call that is being timed. Waits form a ring, which takes and drops them for less than a `Set` would. */
export class Wait {
  previous: Wait = this;
  next: Wait = this;
  /** Made when somebody drains. */
  onEnd: (() => void)[] | undefined = undefined;

  constructor(
    readonly task: { abandoned: boolean },
    readonly sinceMs: number,
    readonly timeoutMs: number,
    readonly onTimeout: (error: Error) => void,
  ) {}
}

/**
 * Times out store calls with one timer, which runs while there are any. Its time stands still while the
 * event loop is stalled, because the store's answer may then be waiting unread.
 */
export class Deadlines {
  /** The time that waits are counted in. */
  nowMs = 0;

  /** It closes the ring, and is no wait itself. */
  private readonly head = new Wait({ abandoned: false }, 0, 0, () => undefined);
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
    return new Promise<T>((resolve, reject) => {
      const wait = this.begin(task, reject, sinceMs, timeoutMs);
      call.then(
        (value) => (this.end(wait), resolve(value)),
        (error: Error) => (this.end(wait), reject(error)),
      );
    });
  }

  /** Unless `end` comes within the timeout, it marks `task` abandoned and calls `onTimeout`. */
  begin(
    task: { abandoned: boolean },
    onTimeout: (error: Error) => void,
    sinceMs: number = this.nowMs,
    timeoutMs: number = this.timeoutMs,
  ): Wait {
    const { head } = this;
    if (head.next === head) (this.ticker ??= this.scheduleTick()).ref();
    const wait = new Wait(task, sinceMs, timeoutMs, onTimeout);
    wait.previous = head.previous;
    wait.next = head;
    return (head.previous = head.previous.next = wait);
  }

  /** False if the wait had already ended. */
  end(wait: Wait): boolean {
    const { previous, next, onEnd } = wait;
    if (next === wait) return false;
    previous.next = next;
    next.previous = previous;
    wait.previous = wait.next = wait;
    if (this.head.next === this.head) this.ticker?.unref();
    if (onEnd) for (const listener of onEnd) listener();
    return true;
  }

  /** Resolves once the tasks now in flight that are `isChosen` have been answered or have timed out. */
  async drain(isChosen: (task: object) => boolean): Promise<void> {
    const chosen = this.waits.filter(({ task }) => isChosen(task));
    await Promise.all(
      chosen.map((wait) => new Promise<void>((resolve) => (wait.onEnd ??= []).push(resolve))),
    );
  }

  close(): void {
    clearTimeout(this.ticker);
    this.ticker = undefined;
    for (const wait of this.waits) this.expire(wait);
  }

  private get waits(): Wait[] {
    const waits = [];
    for (let wait = this.head.next; wait !== this.head; wait = wait.next) waits.push(wait);
    return waits;
  }

  private scheduleTick(): NodeJS.Timeout {
    const startMs = performance.now();
    return this.timers.after(this.tickMs, () => this.tick(performance.now() - startMs));
  }

  private tick(elapsedMs: number): void {
    this.nowMs += Math.min(elapsedMs, 2 * this.tickMs);
    for (const wait of this.waits) {
      // Counted from a tick, and noticed at a tick: half a tick keeps that inside the timeout.
      if (this.nowMs - wait.sinceMs >= wait.timeoutMs - this.tickMs / 2) this.expire(wait);
    }
    this.ticker = this.head.next === this.head ? undefined : this.scheduleTick().ref();
  }

  private expire(wait: Wait): void {
    wait.task.abandoned = true;
    wait.onTimeout(new StoreTimeoutError(`the store did not answer within ${wait.timeoutMs} ms`));
    this.end(wait);
  }
}
