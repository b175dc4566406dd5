import type { Strategy } from './strategy.js';

/** Counts what was admitted in the current window. Windows follow the calendar, or else the Unix epoch. */
export const fixedWindow: Strategy = {
  minRetryMs: 0,

  spentAt: (state) => state.spent,

  fallsTo: (state) => state.untilMs,

  spend(state, { windowMs, periodsMs }, cost, nowMs) {
    if (nowMs >= state.untilMs) {
      state.spent = 0;
      state.untilMs = periodsMs
        ? periodEndMs(periodsMs, nowMs)
        : (Math.floor(nowMs / windowMs) + 1) * windowMs;
    }
    state.spent += cost;
    return state.untilMs;
  },

  refund(state, { cost, lapsesAtMs }, nowMs) {
    if (nowMs < lapsesAtMs && state.untilMs === lapsesAtMs) state.spent = Math.max(0, state.spent - cost);
  },
};

function periodEndMs(periodsMs: readonly number[], nowMs: number): number {
  return periodsMs.find((boundaryMs) => boundaryMs > nowMs)!;
}
