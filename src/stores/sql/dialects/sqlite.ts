import { COLUMNS, hasSoundNumbers, type Row, VALUE_COLUMNS } from '../row.js';
import { type Bind, type Dialect, limitClause, LostRaceError } from './dialect.js';

// Lists travel as one JSON parameter, so each statement has one text, which the driver prepares once.
const each = (list: readonly unknown[], bind: Bind): string => `json_each(${bind(JSON.stringify(list))})`;
const amongKeys: Dialect['amongKeys'] = (keys, bind) => `IN (SELECT value FROM ${each(keys, bind)})`;
const item = (index: number): string => `json_extract(list.value, '$[${index}]')`;
const NEW_ROW = COLUMNS.map((_, index) => item(index)).join();
const HAS_CHANGED = VALUE_COLUMNS.map((column, index) => `r.${column} IS NOT ${item(index + 1)}`).join(
  ' OR ',
);
const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = excluded.${column}`).join();

const toList = (row: Row): unknown[] => COLUMNS.map((column) => row[column]);

/**
 * TypeORM gives the app and the store the same connection, so the store never begins or ends a
 * transaction. A batch is one statement, which writes all of its rows if none that were read has changed.
 */
export const sqlite: Dialect = {
  engine: {
    nowMs: "round((julianday('now') - 2440587.5) * 86400000)",
    firstRows: limitClause,
    sharesConnection: true,
    // SQLITE_BUSY is no conflict: the driver has already waited, with the event loop stopped.
    isConflict: () => false,
  },
  maxBatchSize: 256,

  async lock(session) {
    // A transaction that reads first cannot wait for the write lock later. The app's must not become one.
    if (session.runner.isTransactionActive) await session.send(`DELETE FROM ${session.table} WHERE 0`);
  },

  amongKeys,

  async write(session, rows, seen, keys) {
    const missing = keys.filter((key) => !seen.has(key)).map((key) => [key]);
    // A column can hold any type. A corrupt one would never compare equal, and fail the whole batch.
    const readable = [...seen.values()].filter(hasSoundNumbers);
    const expected = [...missing, ...readable.map(toList)];
    const { affected } = await session.query(
      (bind) =>
        `INSERT INTO ${session.table} (${COLUMNS}) SELECT ${NEW_ROW} FROM ${each(rows.map(toList), bind)} AS list
         WHERE NOT EXISTS (
           SELECT 1 FROM ${each(expected, bind)} AS list
           LEFT JOIN ${session.table} AS r ON r.store_key = ${item(0)}
           WHERE (${HAS_CHANGED}) AND typeof(r.state) <> 'blob')
         ON CONFLICT (store_key) DO UPDATE SET ${TAKE_NEW_VALUES}`,
    );
    if (affected === 0) throw new LostRaceError();
  },

  async remove(session, keys, dueMs) {
    await session.query(
      (bind) =>
        `DELETE FROM ${session.table} WHERE store_key ${amongKeys(keys, bind)} AND purge_at_ms + 0 <= ${bind(dueMs)}`,
    );
  },
};
