import { type Bind, type Engine, limitClause } from '../engine.js';
import { columnList, readBudgets, type SelectRows } from '../read.js';
import { COLUMNS, emptyRow, isFurtherPart, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import type { Dialect, Locking } from './dialect.js';

/** Locks the row that meets the condition, and resolves to whether there is one. */
type LockRow = (session: Session, condition: (bind: Bind) => string) => Promise<boolean>;

/** The most items in an `IN` list, which is Oracle's limit. */
const MAX_LIST_LENGTH = 1000;

const selectRows: SelectRows = (session, columns, keys) => (bind) => {
  // Pad the list to a power of two by repeating the last key. The server then caches few different statements.
  const length = Math.min(2 ** Math.ceil(Math.log2(keys.length)), MAX_LIST_LENGTH);
  const list = Array.from({ length }, (_, index) => bind(keys[index] ?? keys.at(-1)));
  return `SELECT ${columns} FROM ${session.table} WHERE ${session.quote('store_key')} IN (${list})`;
};

/**
 * Creates a dialect in standard SQL, for an engine with no reliable upsert. Every batch is a transaction that locks its
 * rows one at a time, in key order. An insert that loses a race is a conflict, and the batch is retried.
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
        // `lock` has created each budget's first row, so only a further part of a long state can need an insert.
        if (!(await updateRow(session, row)) && isFurtherPart(row)) await insert(session, row);
      }
    },
  };

  return {
    engine,
    // 32 commands with 16 limits each stay within `MAX_LIST_LENGTH` keys.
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
 * Creates a `LockRow` that uses a `SELECT`, with a `hint` after the table's name or a `clause` at the end. It selects
 * `spent`, which is in no index, because SQL Server would otherwise lock only the index entry.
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

/** The dialect for any engine with transactions. It locks a row with an `UPDATE` that changes nothing. */
export const generic: Dialect = rowByRow(
  {
    nowMs: 'CURRENT_TIMESTAMP',
    firstRows: limitClause,
    // Unique violations, deadlocks and serialization failures are conflicts. Drivers with no SQLSTATE are matched by
    // message.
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
