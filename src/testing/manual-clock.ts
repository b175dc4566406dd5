/** A clock that moves only when told to. Give it to the module as `clock: manualClock.now`. */
export class ManualClock {
  /** By default the clock starts at a UTC midnight, which is the start of every fixed window that divides a day. */
  constructor(private nowMs: number = Date.UTC(2030, 0, 1)) {}

  /** The time in Unix ms. It needs no `this`, so it can be passed as it is. */
  readonly now = (): number => this.nowMs;

  /** Moves the time on, or back if `ms` is negative. */
  advance(ms: number): void {
    this.nowMs += ms;
  }

  /** Jumps to a time in Unix ms. */
  set(nowMs: number): void {
    this.nowMs = nowMs;
  }
}
