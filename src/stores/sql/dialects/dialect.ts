import type { Guess, Increment, Reading, WriteResult, WriteTerms } from '../../optimistic/backend.js';
import type { Engine } from '../engine.js';
import type { SelectRows } from '../read.js';
import { type BudgetRows, MAX_INTEGER, type Row } from '../row.js';
import type { Session } from '../session.js';

export type RowGuess = Guess<BudgetRows>;
export type RowIncrement = Increment<BudgetRows>;
export type RowGroups = readonly (readonly RowGuess[])[];

/** A row as it is taken to be, and as it should become. */
export interface RowChange {
  readonly from: Row;
  readonly to: Row;
}

/** The statements of a locking transaction. */
export interface Locking {
  /** Keeps other writers from these budgets until the transaction ends, and reads them. `contendedKey` is as in `LockTerms`. */
  lock(session: Session, keys: readonly string[], contendedKey?: string): Promise<Reading<BudgetRows>>;
  /** Saves rows of the budgets that are locked. */
  write(session: Session, rows: readonly Row[]): Promise<void>;
  /** Selects `store_key` of those of these rows that nobody else has locked, without waiting. */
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
  /** The same before a write, for an engine on which the read has to find out that a row is held. */
  readonly selectRowsToWrite?: SelectRows;
  /** As in `Backend`. */
  writeIfUnchanged?(
    session: Session,
    groups: RowGroups,
    terms: WriteTerms,
  ): Promise<WriteResult<BudgetRows> | undefined>;
  /** As in `Backend`, for rows that are only a count. */
  increment?(
    session: Session,
    increments: readonly RowIncrement[],
    terms: WriteTerms,
  ): Promise<ReadonlyMap<string, number>>;
  readonly locking?: Locking;
  /** Saves a row whose `state` may be any text, in place of any with its key. */
  put(session: Session, row: Row): Promise<void>;
  /** In a transaction, deletes those of these rows that are still due at `dueMs`. Keys come in order. */
  remove(session: Session, keys: readonly string[], dueMs: number): Promise<void>;
  /** Runs before each piece of work on the table. */
  prepare?(session: Session, keys: readonly string[]): Promise<void>;
}

/** The result of a write that takes all of its groups or none, and took all. */
export const ALL_WRITTEN: WriteResult<BudgetRows> = { missed: new Set() };

/** The result of such a write that took none. */
export function noneWritten(groups: RowGroups, reading: Reading<BudgetRows>): WriteResult<BudgetRows> {
  return { missed: new Set(groups.keys()), reading };
}

/** The guesses of all the groups, in the order in which every process locks their rows. */
export function inKeyOrder<T extends RowGuess>(groups: readonly (readonly T[])[]): T[] {
  // `flat` takes several times as long.
  const guesses = ([] as T[]).concat(...groups);
  return guesses.length > 1 ? guesses.sort(byKey) : guesses;
}

function byKey(a: RowGuess, b: RowGuess): number {
  return a.key < b.key ? -1 : 1;
}

/** The only guess of a write, if that changes one row which is known to exist. A plain `UPDATE` can make it. */
export function loneChangeIn(guesses: readonly RowGuess[]): RowChange | undefined {
  const { assumed, next } = guesses[0];
  return guesses.length === 1 && assumed?.length && next ? { from: assumed[0], to: next[0] } : undefined;
}

/** The highest count that still has room for an increment, in the limit and in its column. */
export function highestCountFor({ cost, limit }: RowIncrement): number {
  return Math.min(limit, MAX_INTEGER) - cost;
}

/** The latest `until_ms` of a row whose count is over, so that the increments may start it again from 0. */
export function endedByMs(increments: readonly RowIncrement[], { decidedAtMs }: WriteTerms): number {
  return increments.reduce((ms, { replacesUpToMs }) => Math.min(ms, replacesUpToMs), decidedAtMs);
}

/** The rows that the guesses would write. */
export function rowsToWrite(guesses: readonly RowGuess[]): Row[] {
  return ([] as Row[]).concat(...guesses.map(({ next }) => next ?? []));
}
