import type { Reading } from '../optimistic/backend.js';
import { NoAutocommitError } from './connections.js';
import type { SqlRow } from './driver.js';
import type { Bind } from './engine.js';
import { type BudgetRows, COLUMNS, parseRow, partKeys, partsInUse, type Row } from './row.js';
import type { Session, Statement } from './session.js';

/** Makes the statement that selects `columns` of the rows with these keys. */
export type SelectRows = (session: Session, columns: string, keys: readonly string[]) => Statement;

/** Reads these budgets, and the server's time. */
export async function readBudgets(
  session: Session,
  selectRows: SelectRows,
  keys: readonly string[],
): Promise<Reading<BudgetRows>> {
  const rawRows = keys.length > 0 ? await selectWithClock(session, selectRows, keys) : [];
  const found = await toBudgets(session, selectRows, keys, rawRows);
  return { found, serverMs: rawRows.length > 0 ? toMs(rawRows[0].now_ms) : await readClock(session) };
}

/**
 * Builds the stored value of each of `keys` from the rows that were read. It fetches the further parts of long budgets.
 */
export async function toBudgets(
  session: Session,
  selectRows: SelectRows,
  keys: readonly string[],
  rawRows: readonly SqlRow[],
): Promise<Map<string, BudgetRows>> {
  const found = new Map<string, BudgetRows>(keys.map((key) => [key, []]));
  for (const row of toRowList(rawRows)) {
    const parts = partKeys(row);
    // Read all parts, including the first, in one statement, so that they are consistent even without a lock.
    const rows = parts && toRowList(await selectWithClock(session, selectRows, parts));
    found.set(row.store_key, rows ? partsInUse(row.store_key, rows) : [row]);
  }
  return found;
}

/**
 * Creates a `SelectRows` that returns one row of nulls if no key matches, so that the server's time always comes back.
 */
export function selectAmong(amongKeys: (keys: readonly string[], bind: Bind) => string): SelectRows {
  return (session, columns, keys) => (bind) =>
    `SELECT ${columns} FROM (SELECT 1 AS one) AS one LEFT JOIN ${session.table} ON store_key ${amongKeys(keys, bind)}`;
}

export function columnList(session: Session): string {
  return COLUMNS.map((column) => session.quote(column)).join();
}

/** Reads the server's time in Unix ms. It throws a `NoAutocommitError` if autocommit is off outside a transaction. */
export async function readClock(session: Session): Promise<number> {
  // A COUNT(*) over no rows returns exactly one row on every engine, whether or not it has a DUAL table.
  const rawRows = await session.select(
    `SELECT ${serverColumns(session)}, COUNT(*) AS ${session.quote('none')} FROM ${session.table} WHERE 1 = 0`,
  );
  assertAutocommit(session, rawRows);
  return toMs(rawRows[0].now_ms);
}

async function selectWithClock(
  session: Session,
  selectRows: SelectRows,
  keys: readonly string[],
): Promise<readonly SqlRow[]> {
  const rawRows = await session.select(
    selectRows(session, `${columnList(session)}, ${serverColumns(session)}`, keys),
  );
  assertAutocommit(session, rawRows);
  return rawRows;
}

function serverColumns(session: Session): string {
  const { nowMs, autocommits } = session.engine;
  return `${nowMs} AS ${session.quote('now_ms')}${autocommits ? `, ${autocommits} AS autocommits` : ''}`;
}

function assertAutocommit(session: Session, [rawRow]: readonly SqlRow[]): void {
  if (!session.isInTransaction && Number(rawRow?.autocommits) === 0)
    throw new NoAutocommitError('autocommit is off');
}

function toRowList(rawRows: readonly SqlRow[]): Row[] {
  return rawRows.filter(({ store_key }) => store_key !== null).map(parseRow);
}

/**
 * Converts the server's time to Unix ms. Drivers return it as a number, its digits, a `Date`, or a timestamp as text.
 */
function toMs(time: unknown): number {
  return Number(time) || new Date(time as string).getTime();
}
