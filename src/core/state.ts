/** How long after a budget expires a store must wait before it deletes the budget, whether by a purge or a TTL. */
export const HOUSEKEEPING_GRACE_MS = 1000;

/** The stored state of one budget. All its numbers are integers. */
export interface BudgetState {
  /**
   * The units spent, as of the last charge. For a sliding window, it is a running total that includes lapsed
   * entries.
   */
  spent: number;
  /** The time at which all of `spent` has stopped counting. A clock that steps back never makes it earlier. */
  untilMs: number;
  /**
   * The end of the latest block, or 0. It stays set after that time until a request is charged, so that a
   * client who is still over the limit is not blocked again for the same excess.
   */
  blockedUntilMs: number;
  /**
   * A number whose meaning depends on the strategy.
   *
   * For a token bucket, it is the progress towards the next token, where `windowMs` parts make one token. If
   * the bucket is in debt (charged beyond its maximum), it also holds the whole windows, in ms, by which the
   * debt has delayed `untilMs`. It is always less than `untilMs`.
   *
   * For a calendar period, it is the time until which the store must keep the budget: at least half a period
   * after `untilMs`.
   */
  credit: number;
  /**
   * For a sliding window: two numbers for each entry, oldest first. They are when it lapses, and `spent` before
   * it.
   */
  log: number[] | undefined;
  /**
   * For `concurrency`: three numbers for each lease, oldest first. They are its `leaseId`, its cost and when it
   * lapses.
   */
  leases?: number[] | undefined;
  /** With the feature `blockSteps`: how many blocks in a row the client has earned. */
  strikes?: Strikes | undefined;
}

/** How many blocks a client has earned under a list of `blockSeconds`, which decides the length of the next. */
export interface Strikes {
  /** The number of blocks earned. It stops rising at the length of the list. */
  readonly count: number;
  /** When the count is forgotten, so that the next block has the first length again. */
  readonly untilMs: number;
}

/** Returns the state of a new budget. A store uses it for a budget that it has nothing stored for. */
export function emptyState(): BudgetState {
  return countState(0, 0);
}

/** Returns the state of a fixed window that has a count and an end, and no block. */
export function countState(spent: number, untilMs: number): BudgetState {
  return { spent, untilMs, blockedUntilMs: 0, credit: 0, log: undefined };
}

/** Returns the time from which the state behaves exactly like an empty one, so that a store may delete it. */
export function expiresAtMs(state: BudgetState): number {
  return Math.max(state.untilMs, state.blockedUntilMs, state.credit, state.strikes?.untilMs ?? 0);
}
