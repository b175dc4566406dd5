import { countsUntilMs, periodEndMs, setPeriodEnd } from './periods.js';
import type { Strategy } from './strategy.js';

/** Counts what was admitted in the current window. Windows follow the calendar, or else the Unix epoch. */
export const fixedWindow: Strategy = {
  minRetryMs: 0,

  spentAt: (state) => state.spent,

  fallsTo: (state) => state.untilMs,

  spend(state, charge, cost, nowMs) {
    const { windowMs, periodsMs } = charge;
    if (nowMs >= state.untilMs) {
      state.spent = 0;
      if (periodsMs) setPeriodEnd(state, charge, periodEndMs(periodsMs, nowMs));
      else state.untilMs = (Math.floor(nowMs / windowMs) + 1) * windowMs;
    }
    state.spent += cost;
    return state.untilMs;
  },

  refund(state, charge, nowMs) {
    const { cost, lapsesAtMs } = charge;
    // A period's end may have been moved since the charge. Under the charge's own periods it is the same.
    const isSameWindow = lapsesAtMs === state.untilMs || lapsesAtMs === countsUntilMs(state, charge, nowMs);
    if (nowMs < lapsesAtMs && isSameWindow) state.spent = Math.max(0, state.spent - cost);
  },
};
