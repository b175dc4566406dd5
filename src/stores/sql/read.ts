import type { Dialect } from './dialects/dialect.js';
import { parseRow, partKeys, type Row, type Rows } from './row.js';
import type { Session } from './session.js';

/** Reads the rows of these budgets, and the server's time. */
export async function readRows(
  session: Session,
  dialect: Dialect,
  keys: readonly string[],
): Promise<{ rows: Rows; serverMs: number }> {
  const rows = new Map<string, Row>();
  let serverMs: number | undefined;
  const read = async (wanted: readonly string[]): Promise<void> => {
    const { records } = await session.query(
      (bind) =>
        `SELECT ${session.columns}, ${clockColumn(session, dialect)} FROM ${session.table}
         WHERE ${session.quote('store_key')} ${dialect.amongKeys(wanted, bind)}`,
    );
    for (const record of records) rows.set(record.store_key, parseRow(record));
    if (records.length > 0) serverMs = toMs(records[0].now_ms);
  };

  await read(keys);
  // The first part is read again with the others, so that all are of one moment even with no lock.
  for (const parts of [...rows.values()].map(partKeys)) if (parts) await read(parts);
  return { rows, serverMs: serverMs ?? (await readClock(session, dialect)) };
}

/** The server's time in Unix ms. */
export async function readClock(session: Session, dialect: Dialect): Promise<number> {
  // Counting nothing is the way to get one row on every engine, with or without a DUAL table.
  const { records } = await session.query(
    `SELECT ${clockColumn(session, dialect)}, COUNT(*) AS ${session.quote('none')} FROM ${session.table} WHERE 1 = 0`,
  );
  return toMs(records[0].now_ms);
}

function clockColumn(session: Session, dialect: Dialect): string {
  return `${dialect.engine.nowMs} AS ${session.quote('now_ms')}`;
}

/** Drivers give a number, its digits, a `Date`, or a timestamp as text. */
function toMs(time: number | string | Date): number {
  return Number(time) || new Date(time).getTime();
}
