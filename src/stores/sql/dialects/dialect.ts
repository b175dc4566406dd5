import type { Guess, Increment, Reading, WriteResult, WriteTerms } from '../../optimistic/backend.js';
import type { Engine } from '../engine.js';
import type { SelectRows } from '../read.js';
import { type BudgetRows, MAX_INTEGER, type Row } from '../row.js';
import type { Session } from '../session.js';

export type RowGuess = Guess<BudgetRows>;
export type RowIncrement = Increment<BudgetRows>;
export type RowGroups = readonly (readonly RowGuess[])[];

/** A change to one row, `from` its assumed value `to` its new one. */
export interface RowChange {
  readonly from: Row;
  readonly to: Row;
}

/** The statements of a locking transaction. */
export interface Locking {
  /**
   * Locks these budgets until the transaction ends, and reads them. `contendedKey` is the one most likely to need a
   * wait.
   */
  lock(session: Session, keys: readonly string[], contendedKey?: string): Promise<Reading<BudgetRows>>;
  /** Writes rows of budgets that `lock` has locked. */
  write(session: Session, rows: readonly Row[]): Promise<void>;
  /**
   * Builds a query for the `store_key` of each of these rows that nobody else has locked. It must not wait for locks.
   */
  selectUnlocked?(session: Session, keys: readonly string[]): string;
}

/** The statements that differ between engines. A dialect has `writeIfUnchanged`, `locking`, or both. */
export interface Dialect {
  readonly engine: Engine;
  /** The most commands in one batch. */
  readonly maxBatchSize: number;
  /** Whether two batches on different rows gain from running at once. */
  readonly runsTwoBatches?: boolean;
  readonly selectRows: SelectRows;
  /** Used instead of `selectRows` before a write, on an engine where only a locking read can reveal a stuck row. */
  readonly selectRowsToWrite?: SelectRows;
  /** Writes each group of rows only if all its guesses are right. See `Backend.writeIfUnchanged`. */
  writeIfUnchanged?(
    session: Session,
    groups: RowGroups,
    terms: WriteTerms,
  ): Promise<WriteResult<BudgetRows> | undefined>;
  /** Adds costs to rows that are plain counts and have room. See `Backend.increment`. */
  increment?(
    session: Session,
    increments: readonly RowIncrement[],
    terms: WriteTerms,
  ): Promise<ReadonlyMap<string, number>>;
  readonly locking?: Locking;
  /** Inserts or replaces a row. Its `state` may be any text, so it must be sent as a parameter. */
  put(session: Session, row: Row): Promise<void>;
  /**
   * Deletes those of these rows whose `purge_at_ms` is still at most `dueMs`. It runs in a transaction, with sorted
   * keys.
   */
  remove(session: Session, keys: readonly string[], dueMs: number): Promise<void>;
  /** Runs before each piece of work on the table, with the keys that the work will use. */
  prepare?(session: Session, keys: readonly string[]): Promise<void>;
}

/** The result of a write in which every group was written. */
export const ALL_WRITTEN: WriteResult<BudgetRows> = { missed: new Set() };

/** Returns the result of a write in which no group was written, with the values that were found instead. */
export function noneWritten(groups: RowGroups, reading: Reading<BudgetRows>): WriteResult<BudgetRows> {
  return { missed: new Set(groups.keys()), reading };
}

/** Returns the guesses of all groups sorted by key, so that every process locks rows in the same order. */
export function inKeyOrder<T extends RowGuess>(groups: readonly (readonly T[])[]): T[] {
  // `concat` is several times faster than `flat` here.
  const guesses = ([] as T[]).concat(...groups);
  return guesses.length > 1 ? guesses.sort(byKey) : guesses;
}

function byKey(a: RowGuess, b: RowGuess): number {
  return a.key < b.key ? -1 : 1;
}

/** If the write changes exactly one row that is assumed to exist, returns that change. A plain `UPDATE` can make it. */
export function loneChangeIn(guesses: readonly RowGuess[]): RowChange | undefined {
  const { assumed, next } = guesses[0];
  return guesses.length === 1 && assumed?.length && next ? { from: assumed[0], to: next[0] } : undefined;
}

/**
 * The highest stored count to which this cost can be added without exceeding the limit or the `spent` column's range.
 */
export function highestCountFor({ cost, limit }: RowIncrement): number {
  return Math.min(limit, MAX_INTEGER) - cost;
}

/** Returns the latest `until_ms` at which a stored count has ended for all these increments, and may restart from 0. */
export function endedByMs(increments: readonly RowIncrement[], { decidedAtMs }: WriteTerms): number {
  return increments.reduce((ms, { replacesUpToMs }) => Math.min(ms, replacesUpToMs), decidedAtMs);
}

/** The rows that the guesses would write. */
export function rowsToWrite(guesses: readonly RowGuess[]): Row[] {
  return ([] as Row[]).concat(...guesses.map(({ next }) => next ?? []));
}
