// How a budget that counts in calendar periods follows a change of `anchor` or `timeZone`. The state does not
// hold its schedule, so a change shows as an `untilMs` that is not among the charge's `periodsMs`.
//
// `credit` says how long stores must keep the budget: half a period after `untilMs`, since a change can continue
// it until then. If a change has moved `untilMs` later, `credit` is later again by the same amount. That is how
// the original end is known, should the change be taken back.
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

/** Sets the end of the budget's period. `movedByMs` is how much of that end is due to a change of schedule. */
export function setPeriodEnd(state: BudgetState, rule: Rule, endMs: number, movedByMs = 0): void {
  state.untilMs = endMs;
  state.credit = endMs + halfOf(rule) + movedByMs;
}

/**
 * Moves the budget's end to where the rule's periods put it. A refused check does this too, so that the next
 * change is measured from the end that the client was told.
 */
export function followSchedule(state: BudgetState, rule: Rule, nowMs: number): void {
  const lastEndMs = lastEndMsOf(state, rule, nowMs);
  const endMs = continuedEndMs(lastEndMs, rule.periodsMs!);
  if (nowMs < endMs) setPeriodEnd(state, rule, endMs, nowMs < lastEndMs ? endMs - lastEndMs : 0);
}

/** The `untilMs` that `followSchedule` would give the budget. For a window that is no period, the one it has. */
export function countsUntilMs(state: BudgetState, rule: Rule, nowMs: number): number {
  return rule.periodsMs ? continuedEndMs(lastEndMsOf(state, rule, nowMs), rule.periodsMs) : state.untilMs;
}

/**
 * The end from which a change is measured. That is the original end while it is still ahead, so that a change
 * which is taken back leaves no trace, and an anchor that keeps moving does not put off the reset for ever.
 */
function lastEndMsOf({ untilMs, credit }: BudgetState, rule: Rule, nowMs: number): number {
  const movedByMs = credit - untilMs - halfOf(rule);
  return movedByMs > 0 && nowMs < untilMs - movedByMs ? untilMs - movedByMs : untilMs;
}

/**
 * If more than half of a period lies before `lastEndMs`, it continues the last one to its own end. Otherwise
 * `lastEndMs` holds, and the quota that starts then has at least half a period to run.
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
