import type { BudgetState } from '../../core/state.js';

/** A check reads and rewrites a sliding log whole, which takes milliseconds at this length, and more beyond. */
export const LONGEST_QUICK_LOG = 10_000;

/** How a budget looks in a database. `Stored` is its rows or its document, and has a value for "nothing". */
export interface Codec<Stored> {
  /** What to store for a state, or undefined if `stored` already says the same. */
  encode(key: string, state: BudgetState, stored: Stored | undefined): Stored | undefined;
  /** A state that the caller may change. It throws an `UnreadableBudgetError` for what it cannot read. */
  decode(stored: Stored, nowMs: number): BudgetState;
  /** From when the database may drop it. 0 for nothing. */
  purgeAtMs(stored: Stored): number;
  /** About how much memory it takes, with its key. */
  bytesOf(stored: Stored): number;
}

/** What a database held at one moment. */
export interface Reading<Stored> {
  readonly found: ReadonlyMap<string, Stored>;
  /** The server's time, in whole Unix ms. */
  readonly serverMs: number;
}

/** What a decision took one budget to hold, and what it should hold afterwards. */
export interface Guess<Stored> {
  readonly key: string;
  /** Undefined for a budget that was taken to be blank: missing, or due for the purge at `decidedAtMs`. */
  readonly assumed: Stored | undefined;
  /** Undefined if the decision leaves it as it is. It must still hold what was assumed. */
  readonly next: Stored | undefined;
}

/** Checks of one fixed window that all fit, on a guess. They fit on any count that leaves room for `cost`. */
export interface Increment<Stored> extends Guess<Stored> {
  readonly next: Stored;
  readonly cost: number;
  readonly limit: number;
  /** The count afterwards, if the guess is right. */
  readonly spent: number;
  /** The end of the window. */
  readonly untilMs: number;
  /** For a period, its middle. A stored count that ended later is continued, so the increment must not replace it. */
  readonly replacesUpToMs: number;
}

/** What a conditional write must keep to, besides its guesses. */
export interface WriteTerms {
  /** Nothing is written unless the server's time is in `[fromMs, toMs)`. */
  readonly fromMs: number;
  readonly toMs: number;
  /** The earliest time at which a command was decided, which is by the app's clock if it has one. */
  readonly decidedAtMs: number;
  /** How long to wait for another connection's lock before throwing a `LockTimeoutError`. */
  readonly lockWaitMs: number;
  /** Guesses have long been right, so it pays to make a right one quicker and a wrong one slower. */
  readonly isLikelyRight: boolean;
  /** Throws a `ConflictError` if a caller has stopped waiting. Call it after any wait for a connection. */
  assertAwaited(): void;
}

/** How a conditional write went. */
export interface WriteResult<Stored> {
  /** The indexes of the groups of which nothing was written. */
  readonly missed: ReadonlySet<number>;
  /** Every budget of a missed group that did not hold what was assumed. Without it, the loop reads them. */
  readonly reading?: Reading<Stored>;
}

/** How a batch waits for its locks. Processes should get a budget in the order that they began to wait for it. */
export interface LockTerms {
  /** As in `WriteTerms`. */
  readonly lockWaitMs: number;
  /** When the batch began, by `performance.now()`. */
  readonly sinceMs: number;
  /** The budget that it most likely has to wait for, if other processes compete for any. */
  readonly contendedKey: string | undefined;
}

/** Row locks, which let a batch through however many other processes want the same budgets. */
export interface Locks<Stored> {
  /** Whether `update` costs a large batch less than a read and a conditional write do. */
  readonly areCheap: boolean;
  /**
   * Locks and reads the budgets, and stores the `next` of what `decide` returns. It resolves to the keys that it
   * did not store, which only a database without transactions can have.
   */
  update(
    keys: readonly string[],
    terms: LockTerms,
    decide: (reading: Reading<Stored>) => readonly Guess<Stored>[],
  ): Promise<readonly string[]>;
  /** Those of the budgets that another connection has locked right now, each with a text of what it holds. */
  findLocked(keys: readonly string[]): Promise<ReadonlyMap<string, string>>;
}

/**
 * What `OptimisticLoop` needs of a database. Keys are budget digests, in order. A write that may have been applied
 * fails with an `UnconfirmedWriteError`, and any other error means that the call had no effect. The loop tries
 * again after a `ConflictError`, and otherwise fails the commands still open.
 */
export interface Backend<Stored> {
  readonly codec: Codec<Stored>;
  /**
   * Finds every one of the keys, if only as nothing. With no keys, it reads just the time. `lockWaitMs` is
   * given when a write is to follow, and lets it wait that long for the writes of others.
   */
  read(keys: readonly string[], lockWaitMs?: number): Promise<Reading<Stored>>;
  /**
   * Writes each group whole if all of its guesses are right, and otherwise not at all. No two groups share a
   * key. It may miss more groups than it has to. With `locks`, it may leave the batch to them: undefined.
   */
  writeIfUnchanged(
    groups: readonly (readonly Guess<Stored>[])[],
    terms: WriteTerms,
  ): Promise<WriteResult<Stored> | undefined>;
  /**
   * Adds each cost to a budget that is only a count, and has room for it in that window or ended by
   * `decidedAtMs`. It resolves to the new counts of those that it charged, which need not be all that it could.
   * This spares fixed windows the second round trip of a wrong guess.
   */
  increment?(
    increments: readonly Increment<Stored>[],
    terms: WriteTerms,
  ): Promise<ReadonlyMap<string, number>>;
  /** Without them, a batch that keeps missing tries again after random pauses. */
  readonly locks?: Locks<Stored>;
}
