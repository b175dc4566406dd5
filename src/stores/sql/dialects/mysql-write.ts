// The single-statement writes for MySQL and MariaDB, which need no transaction.
import type { WriteTerms } from '../../optimistic/backend.js';
import { COLUMNS, CONTENT_COLUMNS, contentOf, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import {
  endedByMs,
  highestCountFor,
  loneChangeIn,
  type RowGuess,
  type RowIncrement,
  rowsToWrite,
} from './dialect.js';
import { literal, valuesOf } from './literals.js';
import {
  AUTOCOMMITS,
  byKey,
  isAmong,
  NOW_MS,
  onMariaDbWithin,
  SKIP_LOCKED,
  TAKE_NEW_VALUES,
} from './mysql-terms.js';

/** Builds a statement that writes all of the guesses if they are all right, and otherwise none. */
export function conditionalWrite(session: Session, guesses: readonly RowGuess[], terms: WriteTerms): string {
  const change = loneChangeIn(guesses);
  if (!change) return batchWrite(session, guesses, terms);
  const assignments = VALUE_COLUMNS.map((column) => `${column} = ${literal(change.to[column])}`);
  const isUnchanged = `CONCAT_WS(' ', ${CONTENT_COLUMNS}) = '${contentOf(change.from)}'`;
  return loneUpdate(session, change.to.store_key, assignments.join(), isUnchanged, terms);
}

/**
 * Builds an upsert of several rows that writes all or none. Its condition locks the assumed rows with `SKIP LOCKED` and
 * requires that all are unlocked and unchanged, so it never waits for one of them.
 */
function batchWrite(session: Session, guesses: readonly RowGuess[], terms: WriteTerms): string {
  const assumed = ([] as Row[]).concat(...guesses.map((guess) => guess.assumed!));
  const missing = guesses.filter((guess) => guess.assumed!.length === 0).map(({ key }) => key);
  const conditions = [mayWrite(session, terms)];
  if (assumed.length > 0) {
    conditions.push(
      `${assumed.length} = (SELECT COUNT(*) FROM ${byKey(session)}
         WHERE ${isAmong(assumed.map(({ store_key }) => store_key))}
           AND CONCAT_WS(' ', store_key, ${CONTENT_COLUMNS})
             IN (${assumed.map((row) => `'${row.store_key} ${contentOf(row)}'`)})
         ${SKIP_LOCKED})`,
    );
  }
  const [first, ...others] = rowsToWrite(guesses);
  const rows = [
    COLUMNS.map((column) => `${literal(first[column])} AS next_${column}`),
    ...others.map(valuesOf),
  ];
  // Limit the statement's time if it inserts, because an insert still waits for a transaction that has locked a key
  // range.
  const limit = missing.length > 0 ? onMariaDbWithin(session.settings.lockWaitMs) : '';
  return `${limit} INSERT INTO ${session.table} (${COLUMNS})
    SELECT * FROM (SELECT ${rows.join(' UNION ALL SELECT ')}) AS next_rows WHERE ${conditions.join(' AND ')}
    ON DUPLICATE KEY UPDATE ${TAKE_NEW_VALUES}${missing.length > 0 ? ` + ${failIfAmong(missing)}` : ''}`;
}

/**
 * Returns an SQL term that is 0, but overflows for a row with one of these keys. The error undoes the whole upsert if
 * another process has meanwhile inserted a row that was assumed missing. Only an overflow fails in every `sql_mode`.
 */
function failIfAmong(keys: readonly string[]): string {
  return `(~0 + (${isAmong(keys)}) - ~0)`;
}

/**
 * Implements `Dialect.increment` for a single row that is known to exist, and otherwise does nothing. MySQL has no
 * `RETURNING`, so the new count comes back through `LAST_INSERT_ID()`, which gives 0 if no row matched.
 */
export async function increment(
  session: Session,
  increments: readonly RowIncrement[],
  terms: WriteTerms,
): Promise<Map<string, number>> {
  const [{ key, assumed, next, cost, untilMs }] = increments;
  if (increments.length > 1 || !assumed) return new Map();
  const assignments = `spent = LAST_INSERT_ID(IF(until_ms = ${untilMs}, spent, 0) + ${cost}),
    until_ms = ${untilMs}, purge_at_ms = ${next[0].purge_at_ms}`;
  const hasRoom = `format_version = ${next[0].format_version} AND state IS NULL AND spent >= 0
    AND (until_ms BETWEEN 0 AND ${endedByMs(increments, terms)}
      OR until_ms = ${untilMs} AND spent <= ${highestCountFor(increments[0])})`;
  const spent = await session.executeForInsertId(loneUpdate(session, key, assignments, hasRoom, terms));
  return new Map(spent ? [[key, spent]] : []);
}

/**
 * Builds a conditional `UPDATE` of one row that does not wait long for a lock. MariaDB gets a time limit. MySQL has
 * none for an `UPDATE`, so there a `SKIP LOCKED` subquery requires the row to be free.
 */
function loneUpdate(
  session: Session,
  key: string,
  assignments: string,
  condition: string,
  terms: WriteTerms,
): string {
  const { table, settings } = session;
  const isOwn = `store_key = '${key}'`;
  return `${onMariaDbWithin(settings.lockWaitMs)} UPDATE ${table} SET ${assignments}
    WHERE ${isOwn} AND ${condition} AND ${mayWrite(session, terms)}
    /*!80001 AND (SELECT * FROM (SELECT COUNT(*) FROM ${table} WHERE ${isOwn} FOR UPDATE SKIP LOCKED) AS free) = 1 */`;
}

/** Returns an SQL condition: the server's time is within the write's bounds, and the statement will be committed. */
function mayWrite({ isInTransaction }: Session, { fromMs, toMs }: WriteTerms): string {
  return `${NOW_MS} BETWEEN ${fromMs} AND ${toMs - 1}${isInTransaction ? '' : ` AND ${AUTOCOMMITS}`}`;
}
