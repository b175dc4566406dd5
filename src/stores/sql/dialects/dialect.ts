import { COLUMNS, type Row, type Rows } from '../row.js';
import type { Session } from '../session.js';

export type Value = string | number | null;
/** Takes a value, and gives the SQL that stands for it. */
export type Bind = (value: Value) => string;
export type Statement = string | ((bind: Bind) => string);

/** What follows from the server and its driver, whichever dialect is spoken to it. */
export interface Engine {
  /** An expression for the server's time: Unix ms, or a timestamp that the driver makes a `Date` of. */
  readonly nowMs: string;
  /** The clause after `ORDER BY` that keeps the first rows. */
  firstRows(count: number): string;
  /** The statements that begin a transaction. Default: TypeORM's own READ COMMITTED one. */
  begin?(timeoutMs: number): readonly string[];
  /** Whether statements can be joined with semicolons, to save round trips. */
  readonly joinsStatements?: boolean;
  /** Each statement is an HTTP call, so there is no connection to borrow. */
  readonly isConnectionless?: boolean;
  /** The app uses the same connection, so a transaction of the store's own is out of the question. */
  readonly sharesConnection?: boolean;
  /** Prepares a driver's connection for the store, and returns what undoes that. */
  borrow?(connection: unknown): () => void;
  /** Closes a driver's connection at once, in the middle of a statement, and takes it out of its pool. */
  sever?(connection: unknown): void;
  /** Whether an error says that the work lost to another's and took no effect, so it can be tried again. */
  isConflict(error: DriverError): boolean;
}

/** The fields by which drivers name an error. TypeORM copies them to its `QueryFailedError`. */
export interface DriverError {
  readonly message?: string;
  readonly code?: string | number;
  readonly sqlState?: string;
  readonly errno?: number;
  readonly number?: number;
  readonly errorNum?: number;
}

/** A cost to add to a fixed window that ends at `untilMs`, if the total stays within `limit`. */
export interface Increment {
  readonly key: string;
  readonly cost: number;
  readonly limit: number;
  readonly untilMs: number;
}

/** An engine's native upsert, which counts fixed windows with no transaction. */
export interface Counter {
  /** The most budgets in one statement. */
  readonly maxBudgets: number;
  /**
   * Charges a row only if it is a plain count and the server's time, once it has the row, is in
   * `[fromMs, toMs)`. Resolves to the new counts of those that it charged.
   */
  increment(
    session: Session,
    increments: readonly Increment[],
    span: { readonly fromMs: number; readonly toMs: number },
  ): Promise<{ key: string; spent: number; serverMs: number }[]>;
}

/** The statements that differ between engines. Keys and rows always come in key order. */
export interface Dialect {
  readonly engine: Engine;
  /** The most commands in one transaction. */
  readonly maxBatchSize: number;
  /** Keeps other writers from these rows until the transaction ends, creating those that are missing. */
  lock(session: Session, keys: readonly string[]): Promise<void>;
  /** What follows `store_key` in a condition that selects these rows. */
  amongKeys(keys: readonly string[], bind: Bind): string;
  /** Saves rows, which were worked out from the rows `seen` when `keys` were read. */
  write(session: Session, rows: readonly Row[], seen: Rows, keys: readonly string[]): Promise<void>;
  /** Deletes those of these rows that are still due at `dueMs`. */
  remove(session: Session, keys: readonly string[], dueMs: number): Promise<void>;
  /** Makes again the writes that the app has rolled back. No transaction may be open. */
  settle?(session: Session): Promise<void>;
  readonly counter?: Counter;
}

/** Another node changed a row between a read and the conditional write that followed. */
export class LostRaceError extends Error {
  override readonly name: string = 'LostRaceError';
  override readonly message: string = 'other processes kept changing the same budgets';
}

export const limitClause = (count: number): string => `LIMIT ${count}`;
export const fetchClause = (count: number): string => `OFFSET 0 ROWS FETCH NEXT ${count} ROWS ONLY`;

/** A value as SQL. None needs escaping: a key is hex digits, and a state is numbers, commas and brackets. */
export function literal(value: Value): string {
  return typeof value === 'string' ? `'${value}'` : String(value);
}

/** Rows as the list after `VALUES`. */
export function valuesList(rows: readonly Row[]): string {
  return rows.map((row) => `(${COLUMNS.map((column) => literal(row[column]))})`).join();
}
