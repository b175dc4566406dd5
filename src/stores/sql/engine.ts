import type { SqlQueries, SqlValue } from './driver.js';

/** Takes a value, and gives the SQL that stands for it. */
export type Bind = (value: SqlValue) => string;

/** The fields by which drivers name an error. */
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

/** What the store asks of the server for one piece of work. No setting of the server's may outlast it. */
export interface SessionSettings {
  /** How long a statement waits for another connection's lock. */
  readonly lockWaitMs: number;
  /** How long a transaction may wait for this process, which may have frozen. */
  readonly idleMs: number;
  /** Whether a commit waits for the disk. */
  readonly durable: boolean;
  /** Whether the few statements that most checks send are prepared, and kept on the connection. */
  readonly prepares: boolean;
  /** Whether a bare `COMMIT` may begin another transaction, or close the connection. */
  readonly commitHasSideEffects: boolean;
  /** Whether its reads are routine, and so are kept out of the app's query log. */
  readonly isQuiet: boolean;
}

/** What follows from the server and the way to it, whichever dialect is spoken. */
export interface Engine {
  /** An expression for the server's time: Unix ms, or a timestamp that the driver makes a `Date` of. */
  readonly nowMs: string;
  /** The clause after `ORDER BY` that keeps the first rows. */
  firstRows(count: number): string;
  /** The statements of a transaction. Without them, the driver must run transactions itself. */
  readonly transaction?: {
    readonly begin: readonly string[];
    readonly commit: string;
    readonly rollback: string;
  };
  /** Whether a transaction that the driver runs must be SERIALIZABLE. Default: READ COMMITTED. */
  readonly isSerializable?: boolean;
  /** Follows `commit` and `rollback` on a server that is set to do more than end the transaction. */
  readonly plainEndClause?: string;
  /** A statement that applies the settings to the transaction that has just begun. */
  applySettings?(settings: SessionSettings): string;
  /** Makes a statement give up after a while if it can, where no setting of a transaction does. */
  limitWait?(statement: string, lockWaitMs: number): string;
  /** Binds any ASCII text, where the driver's own way is not safe on every server. */
  bindText?(text: string, bind: Bind): string;
  /** Whether `durable: false` is possible. */
  readonly canDeferFlush?: boolean;
  /** Whether it has PostgreSQL's `pg_advisory_xact_lock`. */
  readonly hasAdvisoryLocks?: boolean;
  /** A condition that holds if this connection commits each statement by itself. Default: it always does. */
  readonly autocommits?: string;
  /** Whether statements can be joined with semicolons, to save round trips. */
  readonly joinsStatements?: boolean;
  /** About how many characters of rows fit in one statement. */
  readonly maxRowsLength?: number;
  /** The app uses the same connection, so a transaction of the store's own is out of the question. */
  readonly sharesConnection?: boolean;
  /** Throws a `RateLimitConfigError` for a table that could not keep budgets exactly. */
  checkTable?(
    select: SqlQueries['select'],
    names: { readonly table: string; readonly name: string },
  ): Promise<void>;
  /** Prepares a connection's `client` for the store, and returns what undoes that. */
  borrow?(client: unknown): () => void;
  kindOf(error: DriverError): ErrorKind | undefined;
  /** Whether the error is the server's word that it undid the statement. Every error with an `ErrorKind` is one. */
  wasRolledBack?(error: DriverError): boolean;
}

export const limitClause = (count: number): string => `LIMIT ${count}`;
export const fetchClause = (count: number): string => `OFFSET 0 ROWS FETCH NEXT ${count} ROWS ONLY`;

/** A `kindOf` for an engine whose errors have a code in this field. */
export function errorKinds(
  field: keyof DriverError,
  codes: Partial<Record<ErrorKind, readonly unknown[]>>,
): Engine['kindOf'] {
  return (error) => (Object.keys(codes) as ErrorKind[]).find((kind) => codes[kind]!.includes(error[field]));
}
