// The single-statement writes for PostgreSQL. They have only a few different texts, so that they can be prepared.
import type { WriteResult, WriteTerms } from '../../optimistic/backend.js';
import { FORMAT_VERSION } from '../../state-codec.js';
import type { SqlRow } from '../driver.js';
import type { Bind } from '../engine.js';
import { type SelectRows, toBudgets } from '../read.js';
import { type BudgetRows, COLUMNS, CONTENT_COLUMNS, contentOf, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import {
  endedByMs,
  highestCountFor,
  inKeyOrder,
  loneChangeIn,
  type RowChange,
  type RowGroups,
  type RowGuess,
  type RowIncrement,
} from './dialect.js';
import { fitsOneStatement } from './literals.js';
import { TAKE_EXCLUDED } from './on-conflict.js';
import { mayPrepare, noteSize, sizeColumn } from './postgres-plans.js';
import { array, columnArrays, localSettings, NOW_MS, rowSource } from './postgres-terms.js';

const CONTENT = `concat_ws(' ', ${CONTENT_COLUMNS})`;
const WRONG_ROWS = `json_agg(json_build_object(${['key', ...COLUMNS].map((name) => `'${name}', ${name}`)}))::text`;
const COUNT_COLUMNS = ['store_key', 'spent', 'until_ms', 'purge_at_ms'] as const;
const COUNT_LIST = COUNT_COLUMNS.join();
const NEXT_COLUMNS = VALUE_COLUMNS.map((column) => `next_${column}`).join();

/** Writes the groups whose guesses are right, and reports the rows that were guessed wrong. */
export async function writeIfUnchanged(
  session: Session,
  selectRows: SelectRows,
  groups: RowGroups,
  terms: WriteTerms,
): Promise<WriteResult<BudgetRows> | undefined> {
  const guesses = inKeyOrder(groups);
  if (!fitsOneStatement(guesses, session.engine)) return undefined;
  const change = loneChangeIn(guesses);
  const groupOf = new Map<string, number>();
  groups.forEach((group, index) => group.forEach(({ key }) => groupOf.set(key, index)));
  const statement = (bind: Bind): string =>
    change
      ? loneStatement(session, change, terms, bind)
      : batchStatement(session, guesses, groupOf, terms, bind);
  const [verdict] = await session.select(statement, {
    prepare: mayPrepare(session, guesses.length),
    writes: true,
  });
  noteSize(session, verdict);

  // The rows that were guessed wrong come as JSON in one column, because each extra column slows the client even when
  // empty.
  const wrong: SqlRow[] = verdict.wrong === null ? [] : JSON.parse(String(verdict.wrong));
  const wrongKeys = wrong.map(({ key }) => String(key));
  // Do not throw if fetching a long log fails, because the groups that were written need their answers. The loop reads
  // it later.
  const found = await toBudgets(session, selectRows, wrongKeys, wrong).catch(() => undefined);
  return {
    missed: new Set(verdict.is_untimely ? groups.keys() : wrongKeys.map((key) => groupOf.get(key)!)),
    reading: found && { found, serverMs: Number(verdict.now_ms) },
  };
}

/** Implements `Dialect.increment` with one upsert, in which each row is charged or left alone independently. */
export async function increment(
  session: Session,
  increments: readonly RowIncrement[],
  terms: WriteTerms,
): Promise<Map<string, number>> {
  const ordered = inKeyOrder([increments]);
  const rows = ordered.map(({ next, cost }) => ({ ...next[0], spent: cost }));
  const highestCount = (bind: Bind): string => {
    if (ordered.length === 1) return bind(highestCountFor(ordered[0]));
    const byKey = ordered.map((each) => `"${each.key}":${highestCountFor(each)}`);
    return `((SELECT ${bind(`{${byKey}}`)}::text::jsonb) ->> r.store_key)`;
  };
  const rawRows = await session.select(
    (bind) =>
      `INSERT INTO ${session.table} AS r (format_version, ${COUNT_LIST})
       SELECT ${FORMAT_VERSION}, * FROM ${rowSource(rows, COUNT_COLUMNS, bind)} AS next
       WHERE (SELECT ${localSettings(session.settings, bind)}) IS NOT NULL AND ${isInTime(NOW_MS, terms, bind)}
       ON CONFLICT (store_key) DO UPDATE
       SET spent = excluded.spent + CASE r.until_ms WHEN excluded.until_ms THEN r.spent ELSE 0 END,
         until_ms = excluded.until_ms, purge_at_ms = excluded.purge_at_ms
       WHERE r.format_version = ${FORMAT_VERSION} AND r.state IS NULL AND r.spent >= 0 AND (
         r.until_ms BETWEEN 0 AND ${bind(endedByMs(increments, terms))}::int8 OR r.until_ms = excluded.until_ms
           AND r.spent <= ${highestCount(bind)}::int4)
       RETURNING store_key, spent`,
    { prepare: true, writes: true },
  );
  return new Map(rawRows.map(({ store_key, spent }) => [String(store_key), Number(spent)]));
}

/**
 * Builds an `UPDATE` of one row that applies only if it still equals `from`, and otherwise returns the row. A miss takes
 * no lock and writes nothing to disk.
 */
function loneStatement(
  { table, settings }: Session,
  { from, to }: RowChange,
  terms: WriteTerms,
  bind: Bind,
): string {
  const assignments = VALUE_COLUMNS.map((column) => `${column} = ${bind(to[column])}`);
  return `WITH updated AS (
      UPDATE ${table} SET ${assignments.join()}
      WHERE store_key = ${bind(to.store_key)}::text AND ${CONTENT} = ${bind(contentOf(from))}
        AND ${localSettings(settings, bind)} IS NOT NULL AND ${isInTime(NOW_MS, terms, bind)} RETURNING 1)
    SELECT ${NOW_MS} AS now_ms, CASE WHEN NOT EXISTS (SELECT FROM updated) THEN (
      SELECT ${WRONG_ROWS} FROM (SELECT ${bind(to.store_key)}::text AS key) AS guess
      LEFT JOIN ${table} ON store_key = key) END AS wrong`;
}

/**
 * Builds the conditional write for several rows. `seen` locks them in key order and compares them with the guesses, and
 * `verdict` lists the groups that missed and reads the clock. A missing row cannot be locked, so it gets a plain
 * insert: if another process has inserted it meanwhile, the duplicate key undoes the whole statement.
 */
function batchStatement(
  session: Session,
  guesses: readonly RowGuess[],
  groupOf: ReadonlyMap<string, number>,
  terms: WriteTerms,
  bind: Bind,
): string {
  const { table, settings } = session;
  const keys = guesses.map(({ key }) => key);
  const groups = keys.map((key) => groupOf.get(key)!);
  const contents = guesses.map(({ assumed }) => (assumed?.length ? contentOf(assumed[0]) : null));
  const nextRows = guesses.map(({ next }) => next?.[0]);
  const inTime = isInTime('now_ms', terms, bind);
  const insertWhereKeyIs = (test: string): string =>
    `INSERT INTO ${table} (${COLUMNS}) SELECT key, ${NEXT_COLUMNS} FROM seen, verdict
     WHERE store_key IS ${test} AND next_spent IS NOT NULL AND grp <> ALL(missed) AND ${inTime}`;
  return `WITH seen AS (
      SELECT *, coalesce(assumed = ${CONTENT}, purge_at_ms <= ${bind(terms.decidedAtMs)}::int8, true) AS is_right
      FROM unnest(${array(keys, 'text', bind)}, ${array(groups, 'int4', bind)}, ${array(contents, 'text', bind)},
        ${columnArrays(nextRows, VALUE_COLUMNS, bind)}) AS guess (key, grp, assumed, ${NEXT_COLUMNS})
      LEFT JOIN LATERAL (SELECT ${COLUMNS} FROM ${table} WHERE store_key = key FOR UPDATE) AS stored ON true
      WHERE (SELECT ${localSettings(settings, bind)}) IS NOT NULL
    ), verdict AS (
      SELECT coalesce(array_agg(grp), '{}') AS missed, ${WRONG_ROWS} AS wrong, ${NOW_MS} AS now_ms
      FROM seen WHERE NOT is_right
    ), updated AS (${insertWhereKeyIs('NOT NULL')} ON CONFLICT (store_key) DO UPDATE SET ${TAKE_EXCLUDED})
    ${contents.includes(null) ? `, inserted AS (${insertWhereKeyIs('NULL')})` : ''}
    SELECT now_ms, NOT ${inTime} AS is_untimely, wrong ${sizeColumn(session, guesses.length, bind)} FROM verdict`;
}

function isInTime(nowMs: string, { fromMs, toMs }: WriteTerms, bind: Bind): string {
  return `(${nowMs} BETWEEN ${bind(fromMs)}::float8 AND ${bind(toMs - 1)}::float8)`;
}
