import type { WriteTerms } from '../../optimistic/backend.js';
import { type Bind, limitClause } from '../engine.js';
import { readBudgets, selectAmong } from '../read.js';
import { COLUMNS, hasSoundNumbers, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { ALL_WRITTEN, type Dialect, noneWritten, type RowGuess, rowsToWrite } from './dialect.js';
import { putOnConflict, TAKE_EXCLUDED } from './on-conflict.js';

const NOW_MS = "round((julianday('now') - 2440587.5) * 86400000)";

// Binds a list as one JSON parameter, so that a statement's text does not depend on its length and is prepared once.
const each = (list: readonly unknown[], bind: Bind): string => `json_each(${bind(JSON.stringify(list))})`;
const amongKeys = (keys: readonly string[], bind: Bind): string =>
  `IN (SELECT value FROM ${each(keys, bind)})`;
const item = (index: number): string => `json_extract(list.value, '$[${index}]')`;
const NEW_ROW = COLUMNS.map((_, index) => item(index)).join();
const HAS_CHANGED = VALUE_COLUMNS.map(
  (column, index) =>
    `${column === 'state' ? 'CAST(r.state AS TEXT)' : `r.${column}`} IS NOT ${item(index + 1)}`,
).join(' OR ');

const toList = (row: Row): unknown[] => COLUMNS.map((column) => row[column]);
/**
 * Whether a row's values can be compared in SQL. SQLite lets a column hold any type, and a corrupt value would never
 * compare equal, which would fail its whole batch.
 */
const isComparable = (row: Row): boolean => hasSoundNumbers(row) && !/[^\s -~]/.test(row.state ?? '');
const selectRows = selectAmong(amongKeys);

/**
 * Writes all of the guesses or none in one statement, and returns whether it wrote. A budget assumed empty must have no
 * row.
 */
export async function writeAllOrNone(
  session: Session,
  guesses: readonly RowGuess[],
  { fromMs, toMs }: Pick<WriteTerms, 'fromMs' | 'toMs'> = { fromMs: 0, toMs: Number.MAX_SAFE_INTEGER },
): Promise<boolean> {
  const expected = guesses.flatMap(({ key, assumed }) =>
    assumed?.length ? assumed.filter(isComparable).map(toList) : [[key]],
  );
  const written = await session.execute(
    (bind) =>
      `INSERT INTO ${session.table} (${COLUMNS})
       SELECT ${NEW_ROW} FROM ${each(rowsToWrite(guesses).map(toList), bind)} AS list
       WHERE ${NOW_MS} BETWEEN ${bind(fromMs)} AND ${bind(toMs - 1)} AND NOT EXISTS (
         SELECT 1 FROM ${each(expected, bind)} AS list
         LEFT JOIN ${session.table} AS r ON r.store_key = ${item(0)}
         WHERE ${HAS_CHANGED})
       ON CONFLICT (store_key) DO UPDATE SET ${TAKE_EXCLUDED}`,
  );
  return written > 0;
}

/** The dialect for SQLite. It never begins or ends a transaction, because the app may be using the same connection. */
export const sqlite: Dialect = {
  engine: {
    nowMs: NOW_MS,
    firstRows: limitClause,
    sharesConnection: true,
    // No error is retried, not even SQLITE_BUSY: the driver has already waited for that, and blocked the event loop.
    kindOf: () => undefined,
    // Any SQLite error means that the statement was undone. Those of sql.js have no code, so their message is tested.
    wasRolledBack: ({ code, message }) => /^SQLITE_|no such table/.test(String(code ?? message)),
  },
  maxBatchSize: 256,
  selectRows,
  put: putOnConflict,

  async writeIfUnchanged(session, groups, terms) {
    const guesses = groups.flat();
    if (await writeAllOrNone(session, guesses, terms)) return ALL_WRITTEN;
    const keys = guesses.map(({ key }) => key);
    return noneWritten(groups, await readBudgets(session, selectRows, keys));
  },

  async remove(session, keys, dueMs) {
    await session.execute(
      (bind) =>
        `DELETE FROM ${session.table} WHERE store_key ${amongKeys(keys, bind)} AND purge_at_ms + 0 <= ${bind(dueMs)}`,
    );
  },
};
