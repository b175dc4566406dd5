import type { BudgetState } from '../core/state.js';
import type { Charge } from '../core/store.js';
import type { Rule } from '../core/strategy.js';

/**
 * One way of counting, with no I/O and no clock. Only `spend` and `refund` change the state, so a store
 * that writes nothing on a refusal stays equal to one that keeps its state in memory.
 */
export interface Strategy {
  /** The least wait that a refusal quotes. It is a hint, for a strategy that cannot know the wait. */
  readonly minRetryMs: number;
  /** Whole units that count against the limit. Asked only before `state.untilMs`. */
  spentAt(state: BudgetState, rule: Rule, nowMs: number): number;
  /** The first moment at which at most `units` count, or 0 if it is unknown. Asked only while more do. */
  fallsTo(state: BudgetState, rule: Rule, units: number): number;
  /**
   * Records a cost, whether or not it fits, and returns the moment at which it lapses. `lapsesByMs` is given
   * for a cost that was admitted earlier, and is still to come.
   */
  spend(state: BudgetState, charge: Charge, cost: number, nowMs: number, lapsesByMs?: number): number;
  /** Takes back the charge's cost, unless it has lapsed. */
  refund(state: BudgetState, charge: Charge, nowMs: number): void;
}
