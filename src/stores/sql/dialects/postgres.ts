import { COLUMNS, emptyRow, VALUE_COLUMNS } from '../row.js';
import { type Dialect, type Engine, limitClause, rowLiterals, valuesList } from './dialect.js';

const CLOCK_MS = "date_part('epoch', clock_timestamp()) * 1000";
const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = excluded.${column}`).join();
/** Serialization failure, deadlock, and the two timeouts that `begin` sets. */
const CONFLICTS: unknown[] = ['40001', '40P01', '55P03', '25P03'];

const engine: Engine = {
  nowMs: `floor(${CLOCK_MS})`,
  firstRows: limitClause,
  begin: (timeoutMs) => [
    'BEGIN ISOLATION LEVEL READ COMMITTED',
    // The server ends the transaction of a frozen node, and the wait of one that has given up.
    `SET LOCAL idle_in_transaction_session_timeout = ${2 * timeoutMs}`,
    `SET LOCAL lock_timeout = ${timeoutMs}`,
    // The table grows faster than its statistics, which would have the planner read all of it.
    'SET LOCAL enable_seqscan = off',
  ],
  joinsStatements: true,
  sever: (client: { end(): Promise<void> }) => void client.end(),
  isConflict: ({ code }) => CONFLICTS.includes(code),
};

const insertInto = (table: string): string => `INSERT INTO ${table} AS r (${COLUMNS})`;
const amongKeys = (keys: readonly string[]): string => `= ANY('{${keys}}')`;

/** Values are written into the statements: ones with parameters cannot be joined. */
export const postgres: Dialect = {
  engine,
  maxBatchSize: 256,

  // A conflicting row is locked even though the condition then leaves it as it is.
  lock: (session, keys) =>
    session.send(
      `${insertInto(session.table)} VALUES ${valuesList(keys.map(emptyRow))}
       ON CONFLICT (store_key) DO UPDATE SET spent = r.spent WHERE false`,
    ),

  amongKeys,

  write: (session, rows) =>
    session.send(
      `${insertInto(session.table)} VALUES ${valuesList(rows)}
       ON CONFLICT (store_key) DO UPDATE SET ${TAKE_NEW_VALUES}`,
    ),

  // It waits for no lock, so it is part of no deadlock.
  remove: (session, keys, dueMs) =>
    session.send(
      `DELETE FROM ${session.table} WHERE store_key IN (
         SELECT store_key FROM ${session.table} WHERE store_key ${amongKeys(keys)} AND purge_at_ms + 0 <= ${dueMs}
         FOR UPDATE SKIP LOCKED)`,
    ),

  async increment(session, { row, maxSpent, fromMs, toMs }) {
    const beforeEnd = `clock_timestamp() < '${new Date(toMs).toISOString()}'`;
    const { records } = await session.query(
      `${insertInto(session.table)} SELECT ${rowLiterals(row)}
       WHERE clock_timestamp() >= '${new Date(fromMs).toISOString()}' AND ${beforeEnd}
       ON CONFLICT (store_key) DO UPDATE
       SET spent = CASE r.until_ms WHEN ${row.until_ms} THEN r.spent + ${row.spent} ELSE ${row.spent} END,
         until_ms = ${row.until_ms}, purge_at_ms = ${row.purge_at_ms}
       WHERE r.format_version = ${row.format_version} AND r.state IS NULL AND r.spent >= 0 AND r.until_ms >= 0
         AND (r.until_ms < ${row.until_ms} OR r.until_ms = ${row.until_ms} AND r.spent <= ${maxSpent})
         AND ${beforeEnd}
       RETURNING spent, ${engine.nowMs} AS now_ms`,
    );
    const [record] = records;
    return record && { spent: Number(record.spent), serverMs: Math.min(Number(record.now_ms), toMs - 1) };
  },
};

/**
 * SERIALIZABLE is safe however CockroachDB locks. Begun by TypeORM, a transaction that lost would be
 * replayed with its stale values.
 */
export const cockroach: Dialect = {
  ...postgres,
  engine: {
    ...engine,
    nowMs: 'floor(extract(epoch FROM clock_timestamp()) * 1000)',
    begin: () => ['BEGIN ISOLATION LEVEL SERIALIZABLE'],
  },
  increment: undefined,
};
