import type { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';

/** How often a sleeping waiter reads the app's `clock`, if there is one, since a test can move it at any moment. */
const APP_CLOCK_POLL_MS = 20;

/** Measures the time since it was created, by the real clock or the app's `clock`, whichever has advanced more. */
class Stopwatch {
  private readonly realMs = performance.now();
  private readonly appMs: number;

  constructor(private readonly clock: (() => number) | undefined) {
    this.appMs = clock?.() ?? 0;
  }

  get elapsedMs(): number {
    return Math.floor(Math.max(performance.now() - this.realMs, (this.clock?.() ?? 0) - this.appMs));
  }
}

/** One call that waits for room. */
export class Waiter {
  /** The charges on whose budgets this waiter is queued. */
  queuedCharges: readonly LimitCharge[] = [];

  private readonly sinceArrival: Stopwatch;
  private nap: { readonly since: Stopwatch; readonly lengthMs: number; readonly end: () => void } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private wasWoken = false;

  constructor(
    /** The waiter's number in the order of arrival. Lower numbers are served first. */
    readonly ticket: number,
    private readonly timers: Timers,
    private readonly clock: (() => number) | undefined,
  ) {
    this.sinceArrival = new Stopwatch(clock);
  }

  get waitedMs(): number {
    return this.sinceArrival.elapsedMs;
  }

  /** How long until this waiter wakes by itself, or 0 if it is awake. */
  get asleepForMs(): number {
    return this.nap ? Math.max(0, this.nap.lengthMs - this.nap.since.elapsedMs) : 0;
  }

  /**
   * Resolves after `lengthMs`, or when `wake` is called. If `wake` was called since the last sleep, it resolves
   * at once.
   */
  async sleep(lengthMs: number): Promise<void> {
    if (!this.wasWoken) {
      await new Promise<void>((end) => {
        this.nap = { since: new Stopwatch(this.clock), lengthMs, end };
        this.setAlarm();
      });
    }
    this.wasWoken = false;
  }

  wake(): void {
    this.wasWoken = true;
    clearTimeout(this.timer);
    this.nap?.end();
    this.nap = undefined;
  }

  /**
   * Sets a timer that wakes the waiter when its sleep is over. The timer is `ref`ed, because a caller is
   * awaiting the result and the process must not exit first.
   */
  private setAlarm(): void {
    const delayMs = Math.min(this.asleepForMs, this.clock ? APP_CLOCK_POLL_MS : Infinity);
    this.timer = this.timers
      .after(delayMs, () => (this.asleepForMs > 0 ? this.setAlarm() : this.wake()))
      .ref();
  }
}
