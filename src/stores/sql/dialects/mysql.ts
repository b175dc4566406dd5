import { COLUMNS, emptyRow, plainRow, type Row, VALUE_COLUMNS } from '../row.js';
import { type Counter, type Dialect, limitClause, literal, valuesList } from './dialect.js';

// UNIX_TIMESTAMP(NOW(3)) would be wrong for an hour a year in a zone with summer time.
const NOW_MS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";
const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = VALUES(${column})`).join();
/** Record changed since it was read, lock wait timeout, deadlock. */
const CONFLICTS: unknown[] = [1020, 1205, 1213];
/** Well within the smallest default `max_allowed_packet`, 4 MB. */
const MAX_STATE_PER_STATEMENT = 1_000_000;
/** Above any count. */
const COUNT_RANGE = 2 ** 30;

const upsert = (table: string, rows: readonly Row[], assignments: string): string =>
  `INSERT INTO ${table} (${COLUMNS}) VALUES ${valuesList(rows)} ON DUPLICATE KEY UPDATE ${assignments}`;
const amongKeys = (keys: readonly string[]): string => `IN (${keys.map(literal)})`;

const counter: Counter = {
  maxBudgets: 1,

  // MySQL has no RETURNING, but its reply carries the last value given to LAST_INSERT_ID(). That is the
  // time and the new count in one number, or 0 if nothing was charged.
  async increment(session, [{ key, cost, limit, untilMs }], { fromMs, toMs }) {
    const row = plainRow(key, cost, untilMs);
    const report = (count: string | number): string =>
      `LAST_INSERT_ID((now_ms - ${fromMs}) * ${COUNT_RANGE} + ${count}) % ${COUNT_RANGE}`;
    const isPlain = `format_version = ${row.format_version} AND state IS NULL AND spent >= 0 AND until_ms >= 0`;
    const isOver = `${isPlain} AND until_ms < ${row.until_ms}`;
    const spent = `IF(${isOver}, 0, spent)`;
    // NOW() is when the statement began, and SYSDATE() when it got the row.
    const isInTime = `now_ms + TIMESTAMPDIFF(MICROSECOND, NOW(3), SYSDATE(3)) DIV 1000 < ${toMs}`;
    const { raw } = await session.query(
      `INSERT INTO ${session.table} (store_key, format_version, spent, until_ms, purge_at_ms)
       SELECT '${row.store_key}', ${row.format_version}, ${report(row.spent)}, ${row.until_ms}, ${row.purge_at_ms}
       FROM (SELECT ${NOW_MS} AS now_ms) AS clock WHERE now_ms >= ${fromMs} AND now_ms < ${toMs}
       ON DUPLICATE KEY UPDATE
         spent = IF(${isPlain} AND until_ms <= ${row.until_ms} AND ${spent} <= ${limit - cost} AND ${isInTime},
           ${report(`${spent} + ${row.spent}`)}, ${spent} + CAST(LAST_INSERT_ID(0) AS SIGNED)),
         purge_at_ms = IF(${isOver}, ${row.purge_at_ms}, purge_at_ms),
         until_ms = IF(${isOver}, ${row.until_ms}, until_ms)`,
    );
    const reported = Number(raw.insertId);
    if (reported === 0) return [];
    return [{ key, spent: reported % COUNT_RANGE, serverMs: fromMs + Math.floor(reported / COUNT_RANGE) }];
  },
};

/** MySQL and MariaDB. */
export const mysql: Dialect = {
  engine: {
    nowMs: NOW_MS,
    firstRows: limitClause,
    begin: () => ['SET TRANSACTION ISOLATION LEVEL READ COMMITTED', 'START TRANSACTION'],
    sever: (connection: { destroy(): void }) => connection.destroy(),
    isConflict: ({ errno }) => CONFLICTS.includes(errno),
  },
  maxBatchSize: 256,
  counter,

  // Locking a missing row and then inserting it would deadlock, even between different keys.
  lock: (session, keys) => session.send(upsert(session.table, keys.map(emptyRow), 'spent = spent')),

  amongKeys,

  async write(session, rows) {
    for (let start = 0, end = 0; start < rows.length; start = end) {
      for (let length = 0; end < rows.length && length < MAX_STATE_PER_STATEMENT; end++) {
        length += rows[end].state?.length ?? 0;
      }
      await session.send(upsert(session.table, rows.slice(start, end), TAKE_NEW_VALUES));
    }
  },

  // The sum keeps the planner off the purge index, so that rows are locked in key order, as checks do.
  remove: (session, keys, dueMs) =>
    session.send(
      `DELETE FROM ${session.table} WHERE store_key ${amongKeys(keys)} AND purge_at_ms + 0 <= ${dueMs}`,
    ),
};
