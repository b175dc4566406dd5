import { notApplied } from '../../failures.js';
import { wrongClient } from '../../wrong-client.js';
import type { SqlConnection, SqlDriver, SqlRow, SqlValue } from '../driver.js';
import { SUPPORTED_DRIVERS } from './supported.js';

/** A pool from `mysql2` or `mysql2/promise`. */
export interface Mysql2Pool {
  getConnection(...parameters: never[]): unknown;
}

type Callback<T> = (error: Error | null, result: T) => void;

interface CallbackPool {
  getConnection(callback: Callback<CallbackConnection>): void;
}

interface CallbackConnection {
  query<T>(statement: { sql: string; rowsAsArray: false; nestTables: false }, callback: Callback<T>): void;
  escape(value: SqlValue): string;
  release(): void;
  destroy(): void;
}

/** Lets `SqlStore` borrow connections to MySQL or MariaDB from a pool of `mysql2`, of either kind. */
export function mysql2Driver(pool: Mysql2Pool): SqlDriver {
  // Use the callback pool inside a promise pool. It is faster, because it captures no stack trace for each statement.
  const core: CallbackPool = Object(Object(pool).pool ?? pool);
  if (!('getConnection' in core && 'promise' in core))
    throw wrongClient('pool', pool, 'mysql2Driver()', `Pass what createPool() gave. ${SUPPORTED_DRIVERS}`);
  return {
    dialect: 'mysql',
    connect: () =>
      callbackToPromise<CallbackConnection>((callback) => core.getConnection(callback)).then(lend),
  };
}

function lend(connection: CallbackConnection): SqlConnection {
  // Fill in the placeholders and fix the row format here, because the app's pool may have its own `queryFormat` or
  // `rowsAsArray`.
  function query<T>(text: string, values?: SqlValue[]): Promise<T> {
    let index = 0;
    const sql = values ? text.replaceAll('?', () => connection.escape(values[index++])) : text;
    return callbackToPromise((callback) =>
      connection.query({ sql, rowsAsArray: false, nestTables: false }, callback),
    );
  }

  return {
    select: query<SqlRow[]>,
    execute: async (text, values) => (await query<{ affectedRows?: number }>(text, values)).affectedRows ?? 0,
    executeForInsertId: async (text) => Number((await query<{ insertId: unknown }>(text)).insertId),
    destroy: () => connection.destroy(),
    release: () => connection.release(),
  };
}

function callbackToPromise<T>(call: (callback: Callback<T>) => void): Promise<T> {
  return new Promise((resolve, reject) =>
    call((error, result) => (error ? reject(markIfUnsent(error)) : resolve(result))),
  );
}

/**
 * Marks the "closed state" error as not applied, because mysql2 gives it without sending anything. It has no code to
 * test.
 */
function markIfUnsent(error: Error): Error {
  return /connection is in closed state/.test(error.message) ? notApplied(error) : error;
}
