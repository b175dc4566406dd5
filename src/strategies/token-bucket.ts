import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';
import type { Strategy } from './strategy.js';

const SPLIT = 2 ** 15;
/** A debt is forgotten after about a century, which keeps every time a valid date. */
export const MAX_DEBT_MS: number = 36_600 * 86_400_000;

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

/** The whole tokens that come back in `ms`, given some parts of one to start with, and the parts left. */
function tokensIn(ms: number, parts: number, { limit, windowMs }: Rule): ReturnType<typeof divide> {
  const windows = ms > windowMs ? Math.floor(ms / windowMs) : 0;
  const tokens = divide(ms - windows * windowMs, limit, parts, windowMs);
  tokens.whole += windows * limit;
  return tokens;
}

/** The tokens that come back in `ms`, the last of them in part. */
function tokensBegunIn(ms: number, rule: Rule): number {
  return tokensIn(Math.max(0, ms), rule.windowMs - 1, rule).whole;
}

/**
 * The whole windows, in ms, by which a debt has put off `untilMs`. They are kept in `credit`, above the parts
 * of a token, so that a debt fits format 1. A node that knows no debts refuses until it is repaid or longer.
 */
function debtMs({ credit }: BudgetState, { windowMs }: Rule): number {
  return credit < windowMs ? 0 : Math.floor(credit / windowMs) * windowMs;
}

function lastChargeMs(state: BudgetState, rule: Rule): number {
  return state.untilMs - rule.windowMs - debtMs(state, rule);
}

/** Whole tokens that came back since the last charge, and the parts of the next one. */
function refill(state: BudgetState, rule: Rule, nowMs: number): ReturnType<typeof divide> {
  return tokensIn(Math.max(0, nowMs - lastChargeMs(state, rule)), state.credit - debtMs(state, rule), rule);
}

/** The whole windows that pass before the rest of `tokens` fits in the bucket. */
function windowsOwed(tokens: number, limit: number): number {
  return tokens > limit && limit > 0 ? Math.floor((tokens - 1) / limit) : 0;
}

function fallsTo(state: BudgetState, rule: Rule, units: number): number {
  const { limit, windowMs } = rule;
  if (limit === 0) return state.untilMs;
  const tokens = state.spent - units;
  const windows = windowsOwed(tokens, limit);
  const parts = state.credit - debtMs(state, rule);
  const restMs = divide(windowMs, tokens - windows * limit, limit - 1 - parts, limit).whole;
  // A lowered maximum repays more slowly, but what was spent is forgotten no later for that.
  return Math.min(state.untilMs, lastChargeMs(state, rule) + windows * windowMs + restMs);
}

/** A bucket of `limit` tokens that starts full and refills continuously, `limit` in every window. */
export const tokenBucket: Strategy = {
  minRetryMs: 0,

  spentAt: (state, rule, nowMs) => Math.max(0, state.spent - refill(state, rule, nowMs).whole),

  fallsTo,

  spend(state, rule, cost, nowMs, lapsesByMs) {
    const { limit, windowMs } = rule;
    const unpaid = lapsesByMs === undefined ? cost : Math.min(cost, tokensBegunIn(lapsesByMs - nowMs, rule));
    const chargedMs = Math.max(nowMs, lastChargeMs(state, rule));
    const { whole, rest } = refill(state, rule, Math.min(nowMs, state.untilMs));
    const full = nowMs >= state.untilMs || whole >= state.spent;
    state.spent = (full ? 0 : state.spent - whole) + unpaid;
    const windows = windowsOwed(state.spent, limit);
    const owedMs = windows > 0 ? Math.min(windows, Math.floor(MAX_DEBT_MS / windowMs)) * windowMs : 0;
    state.credit = (full ? 0 : rest) + owedMs;
    state.untilMs = chargedMs + windowMs + owedMs;
    // The refill pays off the oldest charges first, so this one has lapsed when all up to it are paid.
    return fallsTo(state, rule, 0);
  },

  refund(state, charge, nowMs) {
    if (nowMs >= charge.lapsesAtMs) return;
    // What had refilled by the last charge may have been spent again, and must not come back twice.
    const unpaidMs = Math.min(charge.lapsesAtMs, state.untilMs) - lastChargeMs(state, charge);
    state.spent = Math.max(0, state.spent - Math.min(charge.cost, tokensBegunIn(unpaidMs, charge)));
  },
};
