import type { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';

/** An app's own clock can jump at any moment, and tells nobody. Reading it costs no store call. */
const APP_CLOCK_POLL_MS = 20;

/** Measures from its creation. Time passes by the real clock or the app's, whichever has moved more. */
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
  /** The charges for which it has been queued. */
  claims: readonly LimitCharge[] = [];

  private readonly sinceArrival: Stopwatch;
  private nap: { readonly since: Stopwatch; readonly lengthMs: number; readonly end: () => void } | undefined;
  private timer: NodeJS.Timeout | undefined;
  private wasWoken = false;

  constructor(
    /** Its place in the order of arrival. */
    readonly ticket: number,
    private readonly timers: Timers,
    private readonly clock: (() => number) | undefined,
  ) {
    this.sinceArrival = new Stopwatch(clock);
  }

  get waitedMs(): number {
    return this.sinceArrival.elapsedMs;
  }

  /** How long until it next asks. */
  get asleepForMs(): number {
    return this.nap ? Math.max(0, this.nap.lengthMs - this.nap.since.elapsedMs) : 0;
  }

  /** Resolves after `lengthMs`, or on `wake`: at once if that came while it was asking the store. */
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

  /** The timer keeps the process alive, as any awaited work does. */
  private setAlarm(): void {
    const delayMs = Math.min(this.asleepForMs, this.clock ? APP_CLOCK_POLL_MS : Infinity);
    this.timer = this.timers
      .after(delayMs, () => (this.asleepForMs > 0 ? this.setAlarm() : this.wake()))
      .ref();
  }
}
