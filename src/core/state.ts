/** Sweeps, purges and TTLs remove a budget no sooner than this after it expires. */
export const HOUSEKEEPING_GRACE_MS = 1000;

/** All that is remembered about one budget. Every number is a whole one. */
export interface BudgetState {
  /** Units spent, as of the last charge. For a sliding window, the running total that `log` indexes. */
  spent: number;
  /** When all of `spent` is forgotten. A clock that steps back does not bring it forward. */
  untilMs: number;
  /** The end of the last block. It stays set until a request is charged, so one excess earns one block. */
  blockedUntilMs: number;
  /**
   * Token bucket: progress towards the next token, in parts of which `windowMs` make one. A bucket in debt
   * adds the whole windows, in ms, by which the debt has put off `untilMs`. It is always less than `untilMs`.
   *
   * Calendar period: the time until which the budget must be kept, at least half a period after `untilMs`.
   */
  credit: number;
  /** Sliding window: pairs of (when an entry lapses, `spent` before it), oldest first. */
  log: number[] | undefined;
  /** Feature `concurrency`: triples of (`leaseId`, cost, when the lease lapses), in the order taken. */
  leases?: number[] | undefined;
  /** Feature `blockSteps`: the run of blocks so far. */
  strikes?: Strikes | undefined;
}

/** How far a client has come in a list of blocks. */
export interface Strikes {
  /** The blocks that it has earned, up to the length of the list. */
  readonly count: number;
  /** When the list starts over. */
  readonly untilMs: number;
}

/** The state of a budget that a store does not hold. */
export function emptyState(): BudgetState {
  return countState(0, 0);
}

/** The state of a fixed window that is nothing but a count. */
export function countState(spent: number, untilMs: number): BudgetState {
  return { spent, untilMs, blockedUntilMs: 0, credit: 0, log: undefined };
}

/** From this moment on, the state decides exactly as an empty one does. */
export function expiresAtMs(state: BudgetState): number {
  return Math.max(state.untilMs, state.blockedUntilMs, state.credit, state.strikes?.untilMs ?? 0);
}
