/** A clock that moves only when told to. Give it to the module as `clock: manualClock.now`. */
export class ManualClock {
  /** Starts at a UTC midnight by default, so that fixed windows of up to a day start with it. */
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
