import type { BudgetState } from '../core/state.js';
import type { Charge } from '../core/store.js';
import type { Rule } from '../core/strategy.js';

/**
 * A counting algorithm, as pure functions with no I/O and no clock. Only `spend` and `refund` may change the
 * state, so that a store has nothing to write when it only refuses a request.
 */
export interface Strategy {
  /**
   * The shortest wait that a refusal reports. It is above 0 for a strategy that cannot know when there will be
   * room.
   */
  readonly minRetryMs: number;
  /** Returns the whole units that count against the limit at `nowMs`. It is called only before `state.untilMs`. */
  spentAt(state: BudgetState, rule: Rule, nowMs: number): number;
  /**
   * Returns the first time at which no more than `units` will count against the limit, or 0 if that is unknown.
   * It is called only while more than `units` count.
   */
  fallsTo(state: BudgetState, rule: Rule, units: number): number;
  /**
   * Records a cost, whether or not it fits, and returns when it stops counting. For a cost that was admitted
   * earlier, during an outage, `lapsesByMs` is the future time at which it was due to stop counting.
   */
  spend(state: BudgetState, charge: Charge, cost: number, nowMs: number, lapsesByMs?: number): number;
  /** Gives the charge's cost back to the budget, unless that cost has already stopped counting. */
  refund(state: BudgetState, charge: Charge, nowMs: number): void;
}
