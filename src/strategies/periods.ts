// These functions adjust a budget that counts in calendar periods when its `anchor` or `timeZone` changes. The
// state stores neither, so a change is recognised by an `untilMs` that is not one of the charge's `periodsMs`.
//
// `credit` holds the time until which stores must keep the budget. That is half a period after `untilMs`,
// because a change can extend the period until then. If a change has moved `untilMs` later, the same amount is
// added to `credit` a second time, so that the original end can be worked out if the change is reverted.
import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';

/** Returns the first period boundary after `timeMs`. `periodsMs` must contain such a boundary. */
export function periodEndMs(periodsMs: readonly number[], timeMs: number): number {
  return periodsMs.find((boundaryMs) => boundaryMs > timeMs)!;
}

/** The middle of the period that ends at the boundary `endMs`. */
export function middleOfPeriod(periodsMs: readonly number[], endMs: number): number {
  return Math.floor((periodsMs[periodsMs.indexOf(endMs) - 1] + endMs) / 2);
}

/**
 * Sets the end of the budget's period, and in `credit` the time until which stores must keep the budget.
 * `movedByMs` is how far a change of anchor or time zone has moved that end.
 */
export function setPeriodEnd(state: BudgetState, rule: Rule, endMs: number, movedByMs = 0): void {
  state.untilMs = endMs;
  state.credit = endMs + halfOf(rule) + movedByMs;
}

/**
 * Moves the budget's `untilMs` to match `rule.periodsMs`, in case the anchor or time zone has changed. A
 * refused check calls this too, so that the next change is measured from the end that the client was told.
 */
export function followSchedule(state: BudgetState, rule: Rule, nowMs: number): void {
  const lastEndMs = lastEndMsOf(state, rule, nowMs);
  const endMs = continuedEndMs(lastEndMs, rule.periodsMs!);
  if (nowMs < endMs) setPeriodEnd(state, rule, endMs, nowMs < lastEndMs ? endMs - lastEndMs : 0);
}

/**
 * Returns when the budget's spent units stop counting, without changing the state. For a calendar period that
 * is the end that `followSchedule` would set. For any other window it is `untilMs`.
 */
export function countsUntilMs(state: BudgetState, rule: Rule, nowMs: number): number {
  return rule.periodsMs ? continuedEndMs(lastEndMsOf(state, rule, nowMs), rule.periodsMs) : state.untilMs;
}

/**
 * Returns the period end against which a change of anchor or time zone is measured. If an earlier change moved
 * `untilMs` and the original end is still ahead, it returns the original end. So reverting a change restores
 * that end, and an anchor that keeps moving cannot delay the reset for ever.
 */
function lastEndMsOf({ untilMs, credit }: BudgetState, rule: Rule, nowMs: number): number {
  const movedByMs = credit - untilMs - halfOf(rule);
  return movedByMs > 0 && nowMs < untilMs - movedByMs ? untilMs - movedByMs : untilMs;
}

/**
 * Returns when a budget that was to end at `lastEndMs` ends under these periods. If `lastEndMs` is in the
 * second half of a period, the budget is extended to that period's end. Otherwise it still ends at `lastEndMs`.
 * Either way, the next quota lasts at least half a period.
 */
function continuedEndMs(lastEndMs: number, periodsMs: readonly number[]): number {
  for (let i = 1; i < periodsMs.length; i++) {
    if (lastEndMs <= periodsMs[i])
      return 2 * lastEndMs > periodsMs[i - 1] + periodsMs[i] ? periodsMs[i] : lastEndMs;
  }
  return lastEndMs;
}

function halfOf({ windowMs }: Rule): number {
  return Math.ceil(windowMs / 2);
}
