import { COLUMNS, emptyRow, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { type Dialect, type Engine, limitClause } from './dialect.js';

/** Makes the statement that locks one row. It must return or affect that row, if it exists. */
type LockStatement = (session: Session, condition: string) => string;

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
      for (const key of keys) {
        const { records, affected } = await session.query((bind) =>
          lockStatement(session, isKey(session, bind(key))),
        );
        if (!records?.length && !affected) await insert(session, emptyRow(key));
      }
    },

    amongKeys: (keys, bind) => `IN (${keys.map(bind)})`,

    async write(session, rows, _seen, keys) {
      for (const row of rows) {
        const { affected } = await session.query((bind) => {
          const assignments = VALUE_COLUMNS.map(
            (column) => `${session.quote(column)} = ${bind(row[column])}`,
          );
          return `UPDATE ${session.table} SET ${assignments} WHERE ${isKey(session, bind(row.store_key))}`;
        });
        // Only a further part of a long state can be missing. The lock on its first part covers it.
        if (!affected && !keys.includes(row.store_key)) await insert(session, row);
      }
    },

    async remove(session, keys, dueMs) {
      for (const key of keys) {
        await session.query(
          (bind) =>
            `DELETE FROM ${session.table}
             WHERE ${isKey(session, bind(key))} AND ${session.quote('purge_at_ms')} <= ${bind(dueMs)}`,
        );
      }
    },
  };
}

export const selectForUpdate: LockStatement = (session, condition) =>
  `SELECT ${session.quote('store_key')} FROM ${session.table} WHERE ${condition} FOR UPDATE`;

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
  (session, condition) => {
    const spent = session.quote('spent');
    return `UPDATE ${session.table} SET ${spent} = ${spent} WHERE ${condition}`;
  },
);

async function insert(session: Session, row: Row): Promise<void> {
  await session.query(
    (bind) =>
      `INSERT INTO ${session.table} (${session.columns}) VALUES (${COLUMNS.map((column) => bind(row[column]))})`,
  );
}

function isKey(session: Session, value: string): string {
  return `${session.quote('store_key')} = ${value}`;
}
