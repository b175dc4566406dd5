/** How spent units come back. */
export type RateLimitStrategy = 'fixedWindow' | 'slidingWindow' | 'tokenBucket' | 'concurrency';

/** The strategies that every store has. */
export const STRATEGY_NAMES: readonly RateLimitStrategy[] = ['fixedWindow', 'slidingWindow', 'tokenBucket'];

/** Those, and the one that a store declares as a feature. */
export const ALL_STRATEGY_NAMES: readonly RateLimitStrategy[] = [...STRATEGY_NAMES, 'concurrency'];

/** The arithmetic of a limit: `limit` units in `windowMs`. For `concurrency`, the window is the lease. */
export interface Rule {
  readonly strategy: RateLimitStrategy;
  /** Feature `usage`: it may be `Infinity`, except for a bucket or a log with no resolution. */
  readonly limit: number;
  readonly windowMs: number;
  /** Feature `resolution`: a log entry lapses at the next multiple of this. */
  readonly resolutionMs?: number;
  /** Feature `calendar`: the boundaries of consecutive periods around now, in order, in place of windows. */
  readonly periodsMs?: readonly number[];
}
