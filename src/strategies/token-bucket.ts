import type { BudgetState } from '../core/state.js';
import type { Rule, Strategy } from '../core/strategy.js';

const SPLIT = 2 ** 15;

/**
 * Divides `ms * units + extra` exactly. The product can reach 2^65 (366 days times 10^9), beyond what a
 * double holds, so this is long division in two digits, each step of which stays below 2^52.
 */
function divide(ms: number, units: number, extra: number, divisor: number): { whole: number; rest: number } {
  const highUnits = Math.floor(units / SPLIT);
  const high = Math.floor((ms * highUnits) / divisor);
  const carried = (ms * highUnits - high * divisor) * SPLIT + ms * (units - highUnits * SPLIT) + extra;
  const low = Math.floor(carried / divisor);
  return { whole: high * SPLIT + low, rest: carried - low * divisor };
}

/** Whole tokens that came back since the last charge, and the parts of the next one. */
function refill(state: BudgetState, { limit, windowMs }: Rule, nowMs: number): ReturnType<typeof divide> {
  const elapsedMs = Math.max(0, nowMs - (state.untilMs - windowMs));
  return divide(elapsedMs, limit, state.credit, windowMs);
}

function fallsTo(state: BudgetState, { limit, windowMs }: Rule, units: number): number {
  const tokens = state.spent - units;
  // Only a lowered maximum leaves more than a bucketful owing. That too is forgotten after one window.
  if (tokens > limit) return state.untilMs;
  return state.untilMs - windowMs + divide(windowMs, tokens, limit - 1 - state.credit, limit).whole;
}

/** A bucket of `limit` tokens that starts full and refills continuously, `limit` in every window. */
export const tokenBucket: Strategy = {
  spentAt: (state, rule, nowMs) => Math.max(0, state.spent - refill(state, rule, nowMs).whole),

  fallsTo,

  spend(state, rule, cost, nowMs) {
    const { whole, rest } = refill(state, rule, Math.min(nowMs, state.untilMs));
    const full = nowMs >= state.untilMs || whole >= state.spent;
    state.spent = (full ? 0 : state.spent - whole) + cost;
    state.credit = full ? 0 : rest;
    state.untilMs = Math.max(nowMs + rule.windowMs, state.untilMs);
    // The refill pays off the oldest charges first, so this one has lapsed when all up to it are paid.
    return fallsTo(state, rule, 0);
  },

  refund(state, { limit, windowMs }, cost, lapsesAtMs) {
    // What had refilled by the last charge may have been spent again, and must not come back twice.
    const unpaidMs = Math.max(0, lapsesAtMs - (state.untilMs - windowMs));
    const unpaid = divide(Math.min(unpaidMs, windowMs), limit, windowMs - 1, windowMs).whole;
    state.spent = Math.max(0, state.spent - Math.min(cost, unpaid));
  },
};
