/** The algorithm by which a limit counts, which decides how spent units come back. */
export type RateLimitStrategy = 'fixedWindow' | 'slidingWindow' | 'tokenBucket' | 'concurrency';

/** The facts about a strategy that other code depends on. That code tests these, and never a strategy's name. */
export interface StrategyTraits {
  /** The feature that a store must declare to run this strategy. Undefined if every store runs it. */
  readonly feature: 'concurrency' | undefined;
  /** Whether all spent units come back together when the window ends. Only such a window can be a `period`. */
  readonly resetsAtWindowEnd: boolean;
  /** Whether the state has a log entry for each cost, so that each cost stops counting at its own time. */
  readonly keepsLog: boolean;
  /** Whether spent units come back gradually, at a rate that the maximum sets. */
  readonly refills: boolean;
  /** Whether it counts work in progress: a call takes a place under a lease, and gives it back when it ends. */
  readonly holdsPlaces: boolean;
  /** Whether its arithmetic is exact for a maximum up to `MAX_AMOUNT`. Otherwise the cap is `MAX_REQUESTS`. */
  readonly takesLargeMaximum: boolean;
}

/** The traits of each strategy. The compiler demands a row here for every name in `RateLimitStrategy`. */
export const TRAITS: Readonly<Record<RateLimitStrategy, StrategyTraits>> = {
  fixedWindow: {
    feature: undefined,
    resetsAtWindowEnd: true,
    keepsLog: false,
    refills: false,
    holdsPlaces: false,
    takesLargeMaximum: true,
  },
  slidingWindow: {
    feature: undefined,
    resetsAtWindowEnd: false,
    keepsLog: true,
    refills: false,
    holdsPlaces: false,
    takesLargeMaximum: false,
  },
  tokenBucket: {
    feature: undefined,
    resetsAtWindowEnd: false,
    keepsLog: false,
    refills: true,
    holdsPlaces: false,
    takesLargeMaximum: false,
  },
  concurrency: {
    feature: 'concurrency',
    resetsAtWindowEnd: false,
    keepsLog: false,
    refills: false,
    holdsPlaces: true,
    takesLargeMaximum: false,
  },
};

/** The names of all strategies, including those that a store must declare as a feature. */
export const ALL_STRATEGY_NAMES = Object.keys(TRAITS) as readonly RateLimitStrategy[];

/** The names of the strategies that every store runs, with no feature to declare. */
export const STRATEGY_NAMES: readonly RateLimitStrategy[] = ALL_STRATEGY_NAMES.filter(
  (name) => !TRAITS[name].feature,
);

/** Whether a policy, limit or charge counts work in progress, as `concurrency` does, rather than units spent. */
export function takesPlace({ strategy }: Pick<Rule, 'strategy'>): boolean {
  return TRAITS[strategy].holdsPlaces;
}

/** The numbers that a strategy counts by: `limit` units in `windowMs`. For `concurrency`, `windowMs` is the lease. */
export interface Rule {
  readonly strategy: RateLimitStrategy;
  /**
   * The maximum number of units. A store with the feature `usage` may be sent `Infinity`, except for a token
   * bucket or for a sliding window with no `resolutionMs`.
   */
  readonly limit: number;
  readonly windowMs: number;
  /** With the feature `resolution`: a sliding log rounds the time at which a cost lapses up to a multiple of this. */
  readonly resolutionMs?: number;
  /**
   * With the feature `calendar`: the boundaries of consecutive calendar periods around now, in order. A fixed
   * window then ends at the next of these, instead of at a multiple of `windowMs`.
   */
  readonly periodsMs?: readonly number[];
}
