/** A value for a placeholder: `$1` on PostgreSQL, and `?` on the others. */
export type SqlValue = string | number | null;

/** A row by column name. A number may come as a number, a `bigint`, its digits, or a decimal object. */
export type SqlRow = Readonly<Record<string, unknown>>;

/**
 * Sends statements. An error from the server must have its SQLSTATE in `code` on PostgreSQL, and its number
 * in `errno` on MySQL and MariaDB. A statement must never be sent twice.
 */
export interface SqlQueries {
  /**
   * Runs a statement that returns rows, and may also write. `name` is given for a few frequent statements, which may be
   * kept prepared on the connection under that name. Only a connection with a `client` is given names.
   */
  select(text: string, values?: SqlValue[], name?: string): Promise<readonly SqlRow[]>;
  /** Runs a statement that gives no rows, and resolves to how many it changed. `name` is as for `select`. */
  execute(text: string, values?: SqlValue[], name?: string): Promise<number>;
  /** For MySQL and MariaDB: runs a statement, and resolves to its `insertId`. It speeds up fixed windows. */
  executeForInsertId?(text: string): Promise<number>;
}

/** A connection to the primary, lent to the store. A statement outside a transaction commits by itself. */
export interface SqlConnection extends SqlQueries {
  /** Returns the connection to its pool. It is called exactly once, even after `destroy`. */
  release(): void | Promise<void>;
  /** Closes the connection at once, even in the middle of a statement, so that its pool does not lend it again. */
  destroy?(): void;
  /**
   * For a client that cannot lend one connection: runs `work` in a transaction at that `isolation`, and rolls
   * it back if `work` rejects. Without this the store sends `BEGIN` and `COMMIT` itself, and on PostgreSQL gives
   * `execute` several statements at once, with no values. SQLite needs no transaction.
   */
  transaction?<T>(
    work: (queries: SqlQueries) => Promise<T>,
    isolation?: 'READ COMMITTED' | 'SERIALIZABLE',
  ): Promise<T>;
  /** For SQLite, where the app has the same connection: whether a transaction of the app's is open on it. */
  isInAppTransaction?(): boolean;
  /**
   * The `pg` client behind the connection, if any. The store uses its `processID` to detect a pooler such as PgBouncer.
   */
  readonly client?: unknown;
}

/** Adapts a database client for `SqlStore`. */
export interface SqlDriver {
  /** The SQL dialect of the server. */
  readonly dialect: 'postgres' | 'mysql' | 'mariadb' | 'sqlite';
  /** Borrows a connection. The store has at most two at a time. */
  connect(): Promise<SqlConnection>;
  /** Tells the user how to create a missing table, as a sentence with no full stop. Default: run `createTableSql()`. */
  readonly migrationAdvice?: string;
}
