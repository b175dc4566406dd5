import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';
import { modulo, quotient, remainder } from './division.js';
import type { Strategy } from './strategy.js';

/**
 * The longest that a bucket which was charged beyond its maximum stays in debt: about a century. The cap keeps
 * every computed time a valid date.
 */
export const MAX_DEBT_MS: number = 36_600 * 86_400_000;

/**
 * Returns how many whole tokens refill in `ms`. `parts` is the progress already made towards the first of them,
 * where `windowMs` parts make one token.
 */
function tokensIn(ms: number, parts: number, { limit, windowMs }: Rule): number {
  const windows = ms > windowMs ? Math.floor(ms / windowMs) : 0;
  return windows * limit + quotient(ms - windows * windowMs, limit, parts, windowMs);
}

/** Returns how many tokens refill in `ms`, rounded up. */
function tokensBegunIn(ms: number, rule: Rule): number {
  return tokensIn(Math.max(0, ms), rule.windowMs - 1, rule);
}

/**
 * Returns the progress towards the next token, where `windowMs` parts make one. It is `credit` modulo
 * `windowMs`. The rest of `credit` is the time by which a debt (a charge beyond the maximum) has delayed
 * `untilMs`. Sharing one field keeps the state readable by older releases, which refuse until the debt is
 * repaid, or longer.
 */
function partsOf({ credit }: BudgetState, windowMs: number): number {
  return credit < windowMs ? credit : modulo(credit, windowMs);
}

function lastChargeMs(state: BudgetState, windowMs: number): number {
  return state.untilMs - windowMs - (state.credit - partsOf(state, windowMs));
}

/** Returns how many whole windows of refill it takes to bring `tokens` spent down to `limit` or fewer. */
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
  // Cap the result at `untilMs`. A lowered maximum refills more slowly, but all that was spent still lapses then.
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
    // Carry over the progress towards the next token, unless the bucket is full and so has stopped refilling.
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
    // This cost stops counting when the bucket is full again, because the refill covers older costs first.
    return fallsTo(state, rule, 0);
  },

  refund(state, charge, nowMs) {
    if (nowMs >= charge.lapsesAtMs) return;
    // Give back only the tokens of this cost that had not refilled by the time of the last charge. Those that
    // had may have been spent again, so refunding them would return them twice.
    const unpaidMs = Math.min(charge.lapsesAtMs, state.untilMs) - lastChargeMs(state, charge.windowMs);
    state.spent = Math.max(0, state.spent - Math.min(charge.cost, tokensBegunIn(unpaidMs, charge)));
  },
};
