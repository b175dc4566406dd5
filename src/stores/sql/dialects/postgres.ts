import { FORMAT_VERSION } from '../../state-codec.js';
import { COLUMNS, plainRow, type Row, VALUE_COLUMNS } from '../row.js';
import { type Counter, type Dialect, type Engine, limitClause, literal } from './dialect.js';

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

/** A query that gives these rows. An array for each column is parsed faster than a `VALUES` list. */
function select(rows: readonly Row[]): string {
  if (rows.length === 1) return `SELECT ${COLUMNS.map((column) => literal(rows[0][column]))}`;
  const arrays = COLUMNS.map((column) => {
    const items = JSON.stringify(rows.map((row) => row[column])).slice(1, -1);
    return `'{${items}}'::${column === 'store_key' || column === 'state' ? 'text' : 'int8'}[]`;
  });
  return `SELECT * FROM unnest(${arrays})`;
}

const counter: Counter = {
  maxBudgets: Infinity,

  async increment(session, increments, { fromMs, toMs }) {
    const rows = increments.map(({ key, cost, untilMs }) => plainRow(key, cost, untilMs));
    const limit = increments.every((each) => each.limit === increments[0].limit)
      ? increments[0].limit
      : `('{${increments.map((each) => `"${each.key}":${each.limit}`)}}'::jsonb ->> r.store_key)::int`;
    const beforeEnd = `clock_timestamp() < '${new Date(toMs).toISOString()}'`;
    const { records } = await session.query(
      `${insertInto(session.table)} ${select(rows)}
       WHERE clock_timestamp() >= '${new Date(fromMs).toISOString()}' AND ${beforeEnd}
       ON CONFLICT (store_key) DO UPDATE
       SET spent = excluded.spent + CASE r.until_ms WHEN excluded.until_ms THEN r.spent ELSE 0 END,
         until_ms = excluded.until_ms, purge_at_ms = excluded.purge_at_ms
       WHERE r.format_version = ${FORMAT_VERSION} AND r.state IS NULL AND r.spent >= 0 AND r.until_ms >= 0
         AND (r.until_ms < excluded.until_ms OR r.until_ms = excluded.until_ms AND r.spent <= ${limit} - excluded.spent)
         AND ${beforeEnd}
       RETURNING store_key, spent, ${engine.nowMs} AS now_ms`,
    );
    return records.map(({ store_key, spent, now_ms }) => ({
      key: store_key,
      spent: Number(spent),
      serverMs: Math.min(Number(now_ms), toMs - 1),
    }));
  },
};

/** Values are written into the statements: ones with parameters cannot be joined. */
export const postgres: Dialect = {
  engine,
  maxBatchSize: 256,
  counter,

  // A conflicting row is locked even though the condition then leaves it as it is.
  lock: (session, keys) =>
    session.send(
      `${insertInto(session.table)} SELECT unnest('{${keys}}'::text[]), ${FORMAT_VERSION}, 0, 0, NULL, 0
       ON CONFLICT (store_key) DO UPDATE SET spent = r.spent WHERE false`,
    ),

  amongKeys,

  write: (session, rows) =>
    session.send(
      `${insertInto(session.table)} ${select(rows)}
       ON CONFLICT (store_key) DO UPDATE SET ${TAKE_NEW_VALUES}`,
    ),

  // It waits for no lock, so it is part of no deadlock.
  remove: (session, keys, dueMs) =>
    session.send(
      `DELETE FROM ${session.table} WHERE store_key IN (
         SELECT store_key FROM ${session.table} WHERE store_key ${amongKeys(keys)} AND purge_at_ms + 0 <= ${dueMs}
         FOR UPDATE SKIP LOCKED)`,
    ),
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
  counter: undefined,
};
