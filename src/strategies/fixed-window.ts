import type { Strategy } from '../core/strategy.js';

/** Counts what was admitted in the current window. Windows are aligned to the Unix epoch. */
export const fixedWindow: Strategy = {
  spentAt: (state) => state.spent,

  fallsTo: (state) => state.untilMs,

  spend(state, { windowMs }, cost, nowMs) {
    if (nowMs >= state.untilMs) {
      state.spent = 0;
      state.untilMs = (Math.floor(nowMs / windowMs) + 1) * windowMs;
    }
    state.spent += cost;
    return state.untilMs;
  },

  refund(state, _rule, cost, lapsesAtMs) {
    if (state.untilMs === lapsesAtMs) state.spent = Math.max(0, state.spent - cost);
  },
};
