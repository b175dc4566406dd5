/** Sweeps, purges and TTLs remove a budget no sooner than this after it expires. */
export const HOUSEKEEPING_GRACE_MS = 1000;

/** All that is remembered about one budget. Every number is a whole one. */
export interface BudgetState {
  /** Units spent, as of the last charge. For a sliding window, the running total that `log` indexes. */
  spent: number;
  /** When all of `spent` is forgotten. It never moves back, whatever the clock does. */
  untilMs: number;
  /** The end of the last block. It stays set until a request is charged, so one excess earns one block. */
  blockedUntilMs: number;
  /** Token bucket: progress towards the next token, in parts of which `windowMs` make one. */
  credit: number;
  /** Sliding window: pairs of (when an entry lapses, `spent` before it), oldest first. */
  log: number[] | undefined;
}

/** The state of a budget that a store does not hold. */
export function emptyState(): BudgetState {
  return { spent: 0, untilMs: 0, blockedUntilMs: 0, credit: 0, log: undefined };
}

/** From this moment on, the state decides exactly as an empty one does. */
export function expiresAtMs(state: BudgetState): number {
  return Math.max(state.untilMs, state.blockedUntilMs);
}
