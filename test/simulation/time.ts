const { setImmediate } = globalThis;

class Timer {
  isRefd = true;

  constructor(
    readonly atMs: number,
    readonly action: () => void,
  ) {}

  ref() {
    return Object.assign(this, { isRefd: true });
  }

  unref() {
    return Object.assign(this, { isRefd: false });
  }
}

export const DAY_MS = 86_400_000;
/** Two seconds before midnight, so that a run can cross the end of a window or a period. */
export const START_MS = Date.UTC(2030, 0, 1, 23, 59, 58);

/** The simulated clock. Importing this file puts it in place of the process's own clocks and timers. */
export const time = {
  nowMs: START_MS,
  /** The latest first. */
  timers: [] as Timer[],

  restart() {
    time.nowMs = START_MS;
    time.timers = [];
  },

  sleep: (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms)),

  /** Runs the timers of the next `ms`, and after each the promises that it settled. Stops early once `isDone`. */
  async pass(ms: number, isDone = () => false) {
    const endMs = time.nowMs + ms;
    for (;;) {
      await new Promise((resolve) => setImmediate(resolve));
      if (isDone()) return;
      if (!(time.timers.at(-1)?.atMs <= endMs)) break;
      const timer = time.timers.pop()!;
      time.nowMs = timer.atMs;
      timer.action();
    }
    time.nowMs = endMs;
  },
};

Date.now = () => time.nowMs;
performance.now = () => time.nowMs - START_MS;
Object.assign(globalThis, {
  setTimeout(action: () => void, ms = 0) {
    const timer = new Timer(time.nowMs + Math.max(1, Math.ceil(ms)), action);
    time.timers.splice(time.timers.findLastIndex(({ atMs }) => atMs > timer.atMs) + 1, 0, timer);
    return timer;
  },
  clearTimeout(timer: Timer) {
    const index = time.timers.indexOf(timer);
    if (index >= 0) time.timers.splice(index, 1);
  },
});
