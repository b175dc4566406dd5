import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';
import { modulo, quotient, remainder } from './division.js';
import type { Strategy } from './strategy.js';

/** A debt is forgotten after about a century, which keeps every time a valid date. */
export const MAX_DEBT_MS: number = 36_600 * 86_400_000;

/** The whole tokens that come back in `ms`, given some parts of one to start with. */
function tokensIn(ms: number, parts: number, { limit, windowMs }: Rule): number {
  const windows = ms > windowMs ? Math.floor(ms / windowMs) : 0;
  return windows * limit + quotient(ms - windows * windowMs, limit, parts, windowMs);
}

/** The tokens that come back in `ms`, the last of them in part. */
function tokensBegunIn(ms: number, rule: Rule): number {
  return tokensIn(Math.max(0, ms), rule.windowMs - 1, rule);
}

/**
 * The parts of the next token. The rest of `credit` is the whole windows by which a debt has put off
 * `untilMs`, so that a debt fits format 1. A node that knows no debts refuses until it is repaid, or longer.
 */
function partsOf({ credit }: BudgetState, windowMs: number): number {
  return credit < windowMs ? credit : modulo(credit, windowMs);
}

function lastChargeMs(state: BudgetState, windowMs: number): number {
  return state.untilMs - windowMs - (state.credit - partsOf(state, windowMs));
}

/** The whole windows that pass before the rest of `tokens` fits in the bucket. */
function windowsOwed(tokens: number, limit: number): number {
  return tokens > limit && limit > 0 ? Math.floor((tokens - 1) / limit) : 0;
}

function spentAt(state: BudgetState, rule: Rule, nowMs: number): number {
  const elapsedMs = Math.max(0, nowMs - lastChargeMs(state, rule.windowMs));
  return Math.max(0, state.spent - tokensIn(elapsedMs, partsOf(state, rule.windowMs), rule));
}

function fallsTo(state: BudgetState, { limit, windowMs }: Rule, units: number): number {
  if (limit === 0) return state.untilMs;
  const tokens = state.spent - units;
  const windows = windowsOwed(tokens, limit);
  const restMs = quotient(windowMs, tokens - windows * limit, limit - 1 - partsOf(state, windowMs), limit);
  // A lowered maximum repays more slowly, but what was spent is forgotten no later for that.
  return Math.min(state.untilMs, lastChargeMs(state, windowMs) + windows * windowMs + restMs);
}

/** A bucket of `limit` tokens that starts full and refills continuously, `limit` in every window. */
export const tokenBucket: Strategy = {
  minRetryMs: 0,

  spentAt,

  fallsTo,

  spend(state, rule, cost, nowMs, lapsesByMs) {
    const { limit, windowMs } = rule;
    const lastMs = lastChargeMs(state, windowMs);
    const chargedMs = Math.max(nowMs, lastMs);
    const owing = nowMs < state.untilMs ? spentAt(state, rule, nowMs) : 0;
    // A full bucket has no use for parts of a token.
    const parts =
      owing > 0
        ? remainder(modulo(chargedMs - lastMs, windowMs), limit, partsOf(state, windowMs), windowMs)
        : 0;
    const unpaid = lapsesByMs === undefined ? cost : Math.min(cost, tokensBegunIn(lapsesByMs - nowMs, rule));
    const windows = windowsOwed(owing + unpaid, limit);
    const debtMs = windows > 0 ? Math.min(windows, Math.floor(MAX_DEBT_MS / windowMs)) * windowMs : 0;
    state.spent = owing + unpaid;
    state.credit = parts + debtMs;
    state.untilMs = chargedMs + windowMs + debtMs;
    // The refill pays off the oldest charges first, so this one has lapsed when all up to it are paid.
    return fallsTo(state, rule, 0);
  },

  refund(state, charge, nowMs) {
    if (nowMs >= charge.lapsesAtMs) return;
    // What had refilled by the last charge may have been spent again, and must not come back twice.
    const unpaidMs = Math.min(charge.lapsesAtMs, state.untilMs) - lastChargeMs(state, charge.windowMs);
    state.spent = Math.max(0, state.spent - Math.min(charge.cost, tokensBegunIn(unpaidMs, charge)));
  },
};
