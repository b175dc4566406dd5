import type { BudgetState } from '../../core/state.js';

/** The longest sliding log that these stores handle quickly. Each check reads and rewrites the whole log. */
export const LONGEST_QUICK_LOG = 10_000;

/**
 * Converts between a `BudgetState` and `Stored`, its rows or document. `Stored` also has a value for a missing budget.
 */
export interface Codec<Stored> {
  /** Returns the value to store for `state`, or undefined if `stored` already holds the same. */
  encode(key: string, state: BudgetState, stored: Stored | undefined): Stored | undefined;
  /**
   * Returns a new state that the caller may change. It throws an `UnreadableBudgetError` for a value it cannot read.
   */
  decode(stored: Stored, nowMs: number): BudgetState;
  /** The time from which the database may delete this value, or 0 for a missing budget. */
  purgeAtMs(stored: Stored): number;
  /** Estimates how much memory this value and its key take in the cache. */
  bytesOf(stored: Stored): number;
}

/** The result of a read: the stored value of each key, and the server's time. */
export interface Reading<Stored> {
  readonly found: ReadonlyMap<string, Stored>;
  /** The server's time, in whole Unix ms. */
  readonly serverMs: number;
}

/** The value that a decision assumed one budget to have, and the value to write if that is right. */
export interface Guess<Stored> {
  readonly key: string;
  /** The assumed value. Undefined means empty: either missing, or expired by `decidedAtMs`. */
  readonly assumed: Stored | undefined;
  /** The value to write, or undefined if there is no change. `assumed` must be verified in both cases. */
  readonly next: Stored | undefined;
}

/**
 * Admitted checks on one fixed window, as an addition of `cost`. It is valid on any count that leaves room for that.
 */
export interface Increment<Stored> extends Guess<Stored> {
  readonly next: Stored;
  readonly cost: number;
  readonly limit: number;
  /** The count after the increment, if the assumed value is right. */
  readonly spent: number;
  /** The end of the window, in Unix ms. */
  readonly untilMs: number;
  /**
   * The increment may restart a stored count only if that ended by this time. For a calendar period it is the period's
   * middle, because a count that ended later is carried on. Otherwise it is `Infinity`.
   */
  readonly replacesUpToMs: number;
}

/** The conditions and settings of a conditional write, besides the values that it assumes. */
export interface WriteTerms {
  /** Nothing is written unless the server's time is in `[fromMs, toMs)`. */
  readonly fromMs: number;
  readonly toMs: number;
  /** The earliest time at which any of the commands was decided, by the app's clock if it has one. */
  readonly decidedAtMs: number;
  /** How long to wait for another connection's lock before throwing a `LockTimeoutError`. */
  readonly lockWaitMs: number;
  /** Throws a `ConflictError` if a caller has stopped waiting. Call it after any wait for a connection. */
  assertAwaited(): void;
}

/** The result of `writeIfUnchanged`. */
export interface WriteResult<Stored> {
  /** The indexes of the groups of which nothing was written. */
  readonly missed: ReadonlySet<number>;
  /** The real values of the budgets that were guessed wrong. If this is left out, the loop reads them itself. */
  readonly reading?: Reading<Stored>;
}

/** Settings for taking a batch's locks. A backend should grant a lock to the process that has waited longest. */
export interface LockTerms {
  /** How long to wait for another connection's lock before throwing a `LockTimeoutError`. */
  readonly lockWaitMs: number;
  /** When the batch began, by `performance.now()`. */
  readonly sinceMs: number;
  /** The key of the budget that the batch will most likely have to wait for, if any of its budgets is contended. */
  readonly contendedKey: string | undefined;
}

/** Locks on budgets, with which a batch succeeds however many other processes are writing the same ones. */
export interface Locks<Stored> {
  /**
   * Locks and reads the budgets, calls `decide`, and stores each `next` value that it returns. Resolves to the keys
   * that could not be stored, which is empty on a database with transactions.
   */
  update(
    keys: readonly string[],
    terms: LockTerms,
    decide: (reading: Reading<Stored>) => readonly Guess<Stored>[],
  ): Promise<readonly string[]>;
  /**
   * Returns those of the keys that another connection has locked right now, each with a text that changes when it does.
   */
  findLocked(keys: readonly string[]): Promise<ReadonlyMap<string, string>>;
}

/**
 * The operations that `OptimisticLoop` needs from a database. Keys are budget digests, sorted. A write that may have
 * been applied must fail with an `UnconfirmedWriteError`, and any other error means that the call had no effect. The
 * loop retries after a `ConflictError`, and after any other error fails its unanswered commands.
 */
export interface Backend<Stored> {
  readonly codec: Codec<Stored>;
  /**
   * Reads the budgets and the server's time. The result has an entry for every key, even a missing one. `lockWaitMs` is
   * given when a write will follow, and allows the read to wait that long for other writers.
   */
  read(keys: readonly string[], lockWaitMs?: number): Promise<Reading<Stored>>;
  /**
   * Writes each group completely if all of its guesses are right, and otherwise not at all. No two groups share a key.
   * It may also miss groups that were right. A backend with `locks` may return undefined to have them used instead.
   */
  writeIfUnchanged(
    groups: readonly (readonly Guess<Stored>[])[],
    terms: WriteTerms,
  ): Promise<WriteResult<Stored> | undefined>;
  /**
   * Adds each cost to its budget, if that is a plain count which has room or has ended by `decidedAtMs`. Resolves to
   * the new counts of those that it charged, and may leave any out. With this, a wrong guess about a fixed window needs
   * no second round trip.
   */
  increment?(
    increments: readonly Increment<Stored>[],
    terms: WriteTerms,
  ): Promise<ReadonlyMap<string, number>>;
  /** The backend's locks. Without them, a batch that keeps missing retries after random pauses. */
  readonly locks?: Locks<Stored>;
}
