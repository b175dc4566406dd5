import type { SqlQueries, SqlValue } from './driver.js';

/** Takes a value, and returns the SQL that stands for it: a placeholder or a literal. */
export type Bind = (value: SqlValue) => string;

/** The fields in which the various drivers put an error's code. */
export interface DriverError {
  readonly message?: string;
  readonly code?: string | number;
  readonly sqlState?: string;
  readonly errno?: number;
  readonly number?: number;
  readonly errorNum?: number;
}

/** The errors that the store acts on. After each of them, the statement has certainly taken no effect. */
export type ErrorKind = 'conflict' | 'lockTimeout' | 'readOnly' | 'unprepared';

/** The settings for one piece of work on a connection. None may remain set on the connection afterwards. */
export interface SessionSettings {
  /** How long a statement waits for another connection's lock. */
  readonly lockWaitMs: number;
  /** How long the server lets a transaction sit idle before ending it, in case this process has frozen. */
  readonly idleMs: number;
  /** Whether a commit waits for the disk. */
  readonly durable: boolean;
  /** Whether the few statements that most checks send are prepared, and kept on the connection. */
  readonly prepares: boolean;
  /** Whether a bare `COMMIT` may begin another transaction, or close the connection. */
  readonly commitHasSideEffects: boolean;
  /** Whether the session's reads are routine, and should be kept out of the app's query log. */
  readonly isQuiet: boolean;
}

/** The capabilities of a database server and its driver, apart from the dialect's statements for budgets. */
export interface Engine {
  /** An expression for the server's time: Unix ms, or a timestamp that the driver makes a `Date` of. */
  readonly nowMs: string;
  /** Returns the clause after `ORDER BY` that keeps only the first `count` rows. */
  firstRows(count: number): string;
  /** The statements of a transaction. Without them, the driver must run transactions itself. */
  readonly transaction?: {
    readonly begin: readonly string[];
    readonly commit: string;
    readonly rollback: string;
  };
  /** Whether a transaction that the driver runs must be SERIALIZABLE. Default: READ COMMITTED. */
  readonly isSerializable?: boolean;
  /**
   * The clause to add to `commit` and `rollback` when the server is set to chain a transaction or disconnect after
   * them.
   */
  readonly plainEndClause?: string;
  /** Returns a statement that applies the settings to the transaction that has just begun. */
  applySettings?(settings: SessionSettings): string;
  /**
   * Rewrites a statement so that it gives up after `lockWaitMs`, for an engine with no such setting for a transaction.
   */
  limitWait?(statement: string, lockWaitMs: number): string;
  /** Binds any ASCII text safely, for an engine on which the driver's own escaping can be wrong. */
  bindText?(text: string, bind: Bind): string;
  /** Whether `durable: false` is possible. */
  readonly canDeferFlush?: boolean;
  /** Whether the server has PostgreSQL's `pg_advisory_xact_lock`. */
  readonly hasAdvisoryLocks?: boolean;
  /** A condition that holds if this connection commits each statement by itself. Default: it always does. */
  readonly autocommits?: string;
  /** Whether statements can be joined with semicolons, to save round trips. */
  readonly joinsStatements?: boolean;
  /** About how many characters of rows fit in one statement. */
  readonly maxRowsLength?: number;
  /** Whether the app uses the same connection, as on SQLite. The store then never begins a transaction. */
  readonly sharesConnection?: boolean;
  /** Throws a `RateLimitConfigError` for a table that could not keep budgets exactly. */
  checkTable?(
    select: SqlQueries['select'],
    names: { readonly table: string; readonly name: string },
  ): Promise<void>;
  /** Sets up a borrowed connection's `client` for the store, and returns a function that undoes that. */
  borrow?(client: unknown): () => void;
  kindOf(error: DriverError): ErrorKind | undefined;
  /** Whether this error proves that the server undid the statement. An error with an `ErrorKind` always does. */
  wasRolledBack?(error: DriverError): boolean;
}

export const limitClause = (count: number): string => `LIMIT ${count}`;
export const fetchClause = (count: number): string => `OFFSET 0 ROWS FETCH NEXT ${count} ROWS ONLY`;

/** Creates a `kindOf` function that looks up the error's `field` in these lists of codes. */
export function errorKinds(
  field: keyof DriverError,
  codes: Partial<Record<ErrorKind, readonly unknown[]>>,
): Engine['kindOf'] {
  return (error) => (Object.keys(codes) as ErrorKind[]).find((kind) => codes[kind]!.includes(error[field]));
}
