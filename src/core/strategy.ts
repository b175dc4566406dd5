import type { BudgetState } from './state.js';

/** How spent units come back. */
export type RateLimitStrategy = 'fixedWindow' | 'slidingWindow' | 'tokenBucket';

export const STRATEGY_NAMES: readonly RateLimitStrategy[] = ['fixedWindow', 'slidingWindow', 'tokenBucket'];

/** The arithmetic of a limit: `limit` units in `windowMs`. */
export interface Rule {
  readonly strategy: RateLimitStrategy;
  readonly limit: number;
  readonly windowMs: number;
  /** Feature `resolution`: a log entry lapses at the next multiple of this. */
  readonly resolutionMs?: number;
  /** Feature `calendar`: the boundaries of consecutive periods around now, in order, in place of windows. */
  readonly periodsMs?: readonly number[];
}

/**
 * One way of counting, with no I/O and no clock. Only `spend` and `refund` change the state, so a store
 * that writes nothing on a refusal stays equal to one that keeps its state in memory.
 */
export interface Strategy {
  /** Whole units that count against the limit. Asked only before `state.untilMs`. */
  spentAt(state: BudgetState, rule: Rule, nowMs: number): number;
  /** The first moment at which at most `units` count. Asked only while more do. */
  fallsTo(state: BudgetState, rule: Rule, units: number): number;
  /** Records a cost that fits, and returns the moment at which it lapses. */
  spend(state: BudgetState, rule: Rule, cost: number, nowMs: number): number;
  /** Takes back a cost that has not lapsed yet. */
  refund(state: BudgetState, rule: Rule, cost: number, lapsesAtMs: number): void;
}
