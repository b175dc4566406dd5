import { countsUntilMs, periodEndMs, setPeriodEnd } from './periods.js';
import type { Strategy } from './strategy.js';

/**
 * Counts the units admitted in the current window. A window is a calendar period if the charge has `periodsMs`.
 * Otherwise windows start at multiples of `windowMs` since the Unix epoch.
 */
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
    // Refund only within the window in which the cost was spent. A change of anchor may have moved `untilMs`
    // since then, so also compare with the end that this charge's own periods give.
    const isSameWindow = lapsesAtMs === state.untilMs || lapsesAtMs === countsUntilMs(state, charge, nowMs);
    if (nowMs < lapsesAtMs && isSameWindow) state.spent = Math.max(0, state.spent - cost);
  },
};
