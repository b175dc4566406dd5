// How a budget that counts in calendar periods follows a change of `anchor` or `timeZone`. The state holds only
// the end of its period, so a change shows as an `untilMs` that is not among the charge's `periodsMs`.
import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';

/** The first boundary after `timeMs`. The periods must reach that far. */
export function periodEndMs(periodsMs: readonly number[], timeMs: number): number {
  return periodsMs.find((boundaryMs) => boundaryMs > timeMs)!;
}

/** The middle of the period that ends at the boundary `endMs`. */
export function middleOfPeriod(periodsMs: readonly number[], endMs: number): number {
  return Math.floor((periodsMs[periodsMs.indexOf(endMs) - 1] + endMs) / 2);
}

/**
 * When what the budget has spent stops counting. If its stored period covers more than half of one of the
 * rule's periods, that one continues it to its own end. Otherwise the stored end holds, and the next quota
 * then has at least half a period to run.
 */
export function countsUntilMs({ untilMs }: BudgetState, { periodsMs }: Rule): number {
  if (!periodsMs) return untilMs;
  for (let i = 1; i < periodsMs.length; i++) {
    if (untilMs <= periodsMs[i])
      return 2 * untilMs > periodsMs[i - 1] + periodsMs[i] ? periodsMs[i] : untilMs;
  }
  return untilMs;
}

/**
 * Records that a period is continued, once its stored end has passed. Until then the state keeps that end, so
 * a change that is taken back leaves no trace. Even a refused check calls this, because the next change must
 * be measured from the period that the client was last told about.
 */
export function continuePeriod(state: BudgetState, rule: Rule, nowMs: number): void {
  const endMs = countsUntilMs(state, rule);
  if (nowMs < endMs) setPeriodEnd(state, rule, nowMs < state.untilMs ? state.untilMs : endMs);
}

/** Sets the end, and has stores keep the budget for half a period more, since a change can continue it until then. */
export function setPeriodEnd(state: BudgetState, { windowMs }: Rule, endMs: number): void {
  state.untilMs = endMs;
  state.credit = endMs + Math.ceil(windowMs / 2);
}
