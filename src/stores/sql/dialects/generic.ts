import { type Bind, type Engine, limitClause } from '../engine.js';
import { columnList, readBudgets, type SelectRows } from '../read.js';
import { COLUMNS, emptyRow, isFurtherPart, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import type { Dialect, Locking } from './dialect.js';

/** Locks the row that meets the condition, and tells whether there is one. */
type LockRow = (session: Session, condition: (bind: Bind) => string) => Promise<boolean>;

/** Oracle's limit for the items of a list. */
const MAX_LIST_LENGTH = 1000;

const selectRows: SelectRows = (session, columns, keys) => (bind) => {
  // A server keeps a plan for each text. Repeating the last key up to a power of two leaves few texts.
  const length = Math.min(2 ** Math.ceil(Math.log2(keys.length)), MAX_LIST_LENGTH);
  const list = Array.from({ length }, (_, index) => bind(keys[index] ?? keys.at(-1)));
  return `SELECT ${columns} FROM ${session.table} WHERE ${session.quote('store_key')} IN (${list})`;
};

/**
 * A dialect of standard SQL for an engine with no upsert to rely on. Every batch is a transaction that takes
 * one row at a time, which fixes the order of its locks. A failed insert is a conflict, and so starts another.
 */
export function rowByRow(engine: Engine, lockRow: LockRow): Dialect {
  const lockOrInsert = async (session: Session, key: string): Promise<void> => {
    if (!(await lockRow(session, (bind) => isKey(session, bind(key))))) await insert(session, emptyRow(key));
  };
  const locking: Locking = {
    async lock(session, keys) {
      for (const key of keys) await lockOrInsert(session, key);
      return readBudgets(session, selectRows, keys);
    },

    async write(session, rows) {
      for (const row of rows) {
        // Only a further part of a long state can be missing. The lock on its first part covers it.
        if (!(await updateRow(session, row)) && isFurtherPart(row)) await insert(session, row);
      }
    },
  };

  return {
    engine,
    // With 16 limits each, still within the length of a list.
    maxBatchSize: 32,
    selectRows,
    locking,

    put: (session, row) =>
      session.transaction(async () => {
        await lockOrInsert(session, row.store_key);
        await updateRow(session, row);
      }),

    async remove(session, keys, dueMs) {
      for (const key of keys) {
        await session.execute(
          (bind) =>
            `DELETE FROM ${session.table}
             WHERE ${isKey(session, bind(key))} AND ${session.quote('purge_at_ms')} <= ${bind(dueMs)}`,
        );
      }
    },
  };
}

/**
 * Locks by a `SELECT`, with a hint after the table's name or a clause at the end. It asks for a column that no
 * index has, since SQL Server would lock only the entry of an index that covers the query.
 */
export function lockBySelect({ hint = '', clause = '' }: { hint?: string; clause?: string }): LockRow {
  return async (session, condition) => {
    const rawRows = await session.select(
      (bind) =>
        `SELECT ${session.quote('spent')} FROM ${session.table}${hint} WHERE ${condition(bind)}${clause}`,
    );
    return rawRows.length > 0;
  };
}

/** Any engine with transactions: an update locks its row even if it changes nothing. */
export const generic: Dialect = rowByRow(
  {
    nowMs: 'CURRENT_TIMESTAMP',
    firstRows: limitClause,
    // SQLSTATE's unique violations and its class of rollbacks, or words for them where a driver has no such code.
    kindOf: ({ code, sqlState, message = '' }) =>
      /^(23000|23505|40001|40P01)$/.test(sqlState ?? String(code)) ||
      /duplicate|unique constraint|deadlock|could not serialize/i.test(message)
        ? 'conflict'
        : undefined,
  },
  async (session, condition) => {
    const spent = session.quote('spent');
    const found = await session.execute(
      (bind) => `UPDATE ${session.table} SET ${spent} = ${spent} WHERE ${condition(bind)}`,
    );
    return found > 0;
  },
);

/** Overwrites a row, and resolves to 0 if there is none. */
export function updateRow(session: Session, row: Row): Promise<number> {
  return session.execute((bind) => {
    const assignments = VALUE_COLUMNS.map(
      (column) => `${session.quote(column)} = ${valueOf(session, row, column, bind)}`,
    );
    return `UPDATE ${session.table} SET ${assignments} WHERE ${isKey(session, bind(row.store_key))}`;
  });
}

async function insert(session: Session, row: Row): Promise<void> {
  await session.execute(
    (bind) =>
      `INSERT INTO ${session.table} (${columnList(session)}) VALUES (${COLUMNS.map((column) => bind(row[column]))})`,
  );
}

function valueOf({ engine }: Session, row: Row, column: keyof Row, bind: Bind): string {
  return column === 'state' && row.state && engine.bindText
    ? engine.bindText(row.state, bind)
    : bind(row[column]);
}

function isKey(session: Session, value: string): string {
  return `${session.quote('store_key')} = ${value}`;
}
