import { COLUMNS, emptyRow, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { type Dialect, type Engine, limitClause } from './dialect.js';

/** Makes the statement that locks one row. It must return or affect that row, if it exists. */
type LockStatement = (session: Session, isKey: string) => string;

/**
 * A dialect of standard SQL for an engine with no upsert to rely on. It takes one row at a time, which
 * fixes the order of its locks. A failed insert is a conflict, and so starts a new transaction.
 */
export function rowByRow(engine: Engine, lockStatement: LockStatement): Dialect {
  return {
    engine,
    // With 16 limits each, still within Oracle's 1,000 items in a list.
    maxBatchSize: 32,

    async lock(session, keys) {
      const statement = lockStatement(session, equals(session, 'store_key', 0));
      for (const key of keys) {
        const { records, affected } = await session.query(statement, [key]);
        if (!records?.length && !affected) await insert(session, emptyRow(key));
      }
    },

    whereKeys: (session, keys) => [
      `${session.quote('store_key')} IN (${placeholders(session, keys)})`,
      [...keys],
    ],

    async write(session, rows) {
      const assignments = VALUE_COLUMNS.map((column, index) => equals(session, column, index));
      const isKey = equals(session, 'store_key', VALUE_COLUMNS.length);
      for (const row of rows) {
        const { affected } = await session.query(
          `UPDATE ${session.table} SET ${assignments} WHERE ${isKey}`,
          [...VALUE_COLUMNS.map((column) => row[column]), row.store_key],
        );
        // Only a further part of a long state can be missing. The lock on its first part covers it.
        if (!affected) await insert(session, row);
      }
    },

    async remove(session, keys, dueMs) {
      const isDue = `${session.quote('purge_at_ms')} <= ${session.placeholder(1)}`;
      const statement = `DELETE FROM ${session.table} WHERE ${equals(session, 'store_key', 0)} AND ${isDue}`;
      for (const key of keys) await session.query(statement, [key, dueMs]);
    },
  };
}

export const selectForUpdate: LockStatement = (session, isKey) =>
  `SELECT ${session.quote('store_key')} FROM ${session.table} WHERE ${isKey} FOR UPDATE`;

/** Any engine with transactions: an update locks its row even if it changes nothing. */
export const generic: Dialect = rowByRow(
  {
    nowMs: 'CURRENT_TIMESTAMP',
    firstRows: limitClause,
    // SQLSTATE's unique violations and its class of rollbacks, or words for them where a driver has no such code.
    isConflict: ({ code, sqlState, message = '' }) =>
      /^(23000|23505|40001|40P01)$/.test(sqlState ?? String(code)) ||
      /duplicate|unique constraint|deadlock|could not serialize/i.test(message),
  },
  (session, isKey) => {
    const spent = session.quote('spent');
    return `UPDATE ${session.table} SET ${spent} = ${spent} WHERE ${isKey}`;
  },
);

async function insert(session: Session, row: Row): Promise<void> {
  await session.query(
    `INSERT INTO ${session.table} (${session.columns}) VALUES (${placeholders(session, COLUMNS)})`,
    COLUMNS.map((column) => row[column]),
  );
}

function equals(session: Session, column: keyof Row, index: number): string {
  return `${session.quote(column)} = ${session.placeholder(index)}`;
}

function placeholders(session: Session, values: readonly unknown[]): string {
  return values.map((_, index) => session.placeholder(index)).join();
}
