// PostgreSQL's writes that need no transaction. Each is one statement, and has one of a few fixed texts.
import { describeError, StoreUnavailableError } from '../../../core/errors.js';
import type { WriteResult, WriteTerms } from '../../optimistic/backend.js';
import { FORMAT_VERSION } from '../../state-codec.js';
import type { SqlRow } from '../driver.js';
import type { Bind } from '../engine.js';
import { type SelectRows, toBudgets } from '../read.js';
import { type BudgetRows, COLUMNS, contentOf, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { highestCountFor, inKeyOrder, type RowGroups, type RowGuess, type RowIncrement } from './dialect.js';
import { fitsOneStatement } from './literals.js';
import { TAKE_EXCLUDED } from './on-conflict.js';
import { array, columnArrays, localSettings, NOW_MS, rowSource } from './postgres-terms.js';

const CONTENT = "concat_ws(' ', format_version, spent, until_ms, state)";
const WRONG_ROWS = `json_agg(json_build_object(${['key', ...COLUMNS].map((name) => `'${name}', ${name}`)}))::text`;
const COUNT_COLUMNS = ['store_key', 'spent', 'until_ms', 'purge_at_ms'] as const;
const NEXT_COLUMNS = VALUE_COLUMNS.map((column) => `next_${column}`).join();
/**
 * A prepared plan that was made for a tiny table scans all of it for each row, until the server next analyzes
 * it. So a large batch, which is how a table grows fast, is planned afresh. That is little of its cost.
 */
const MAX_PREPARED_ROWS = 16;

/** Writes the groups whose guesses are right, and reports the rows that were guessed wrong. */
export async function writeIfUnchanged(
  session: Session,
  selectRows: SelectRows,
  groups: RowGroups,
  terms: WriteTerms,
): Promise<WriteResult<BudgetRows> | undefined> {
  const guesses = inKeyOrder(groups);
  if (!fitsOneStatement(guesses, session.engine)) return undefined;
  const groupOf = new Map(groups.flatMap((group, index) => group.map(({ key }) => [key, index])));
  const statement = (bind: Bind): string =>
    guesses.length === 1 && guesses[0].assumed?.length
      ? loneStatement(session, guesses[0], terms, bind)
      : batchStatement(session, guesses, groupOf, terms, bind);
  const [verdict] = await session.select(statement, { prepare: guesses.length <= MAX_PREPARED_ROWS });

  // Rows come as JSON in one column, since a client pays for each column even when there is no row.
  const wrong: SqlRow[] = verdict.wrong === null ? [] : JSON.parse(String(verdict.wrong));
  const wrongKeys = wrong.map(({ key }) => String(key));
  // Other groups have been written, so a failure here must not pass for a conflict, which is tried again.
  const found = await toBudgets(session, selectRows, wrongKeys, wrong).catch((cause: unknown) => {
    throw new StoreUnavailableError(`a long log could not be read: ${describeError(cause)}`, { cause });
  });
  return {
    missed: new Set(verdict.is_untimely ? groups.keys() : wrongKeys.map((key) => groupOf.get(key)!)),
    reading: { found, serverMs: Number(verdict.now_ms) },
  };
}

/** As `Dialect.increment`: one upsert, in which each row stands alone. */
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
  const records = await session.select(
    (bind) =>
      `INSERT INTO ${session.table} AS r (format_version, ${COUNT_COLUMNS})
       SELECT ${FORMAT_VERSION}, * FROM ${rowSource(rows, COUNT_COLUMNS, bind)} AS next
       WHERE (SELECT ${localSettings(session.settings, bind)}) IS NOT NULL AND ${isInTime(NOW_MS, terms, bind)}
       ON CONFLICT (store_key) DO UPDATE
       SET spent = excluded.spent + CASE r.until_ms WHEN excluded.until_ms THEN r.spent ELSE 0 END,
         until_ms = excluded.until_ms, purge_at_ms = excluded.purge_at_ms
       WHERE r.format_version = ${FORMAT_VERSION} AND r.state IS NULL AND r.spent >= 0 AND (
         r.until_ms BETWEEN 0 AND ${bind(terms.decidedAtMs)}::int8 OR r.until_ms = excluded.until_ms
           AND r.spent <= ${highestCount(bind)}::int4)
       RETURNING store_key, spent`,
    { prepare: true },
  );
  return new Map(records.map(({ store_key, spent }) => [String(store_key), Number(spent)]));
}

/** One row that is known to exist. A wrong guess takes no lock, and so has nothing to flush to the disk. */
function loneStatement(
  { table, settings }: Session,
  { key, assumed, next }: RowGuess,
  terms: WriteTerms,
  bind: Bind,
): string {
  const assignments = VALUE_COLUMNS.map((column) => `${column} = ${bind(next![0][column])}`);
  const own = `${bind(key)}::text`;
  return `WITH updated AS (
      UPDATE ${table} SET ${assignments}
      WHERE store_key = ${own} AND ${CONTENT} = ${bind(contentOf(assumed![0]))}
        AND ${localSettings(settings, bind)} IS NOT NULL AND ${isInTime(NOW_MS, terms, bind)}
      RETURNING 1)
    SELECT ${NOW_MS} AS now_ms, CASE WHEN NOT EXISTS (SELECT FROM updated) THEN (
      SELECT ${WRONG_ROWS} FROM (SELECT ${own} AS key) AS guess LEFT JOIN ${table} ON store_key = key) END AS wrong`;
}

/**
 * `seen` locks the rows in key order and compares them with the guesses. `verdict` then reads the clock, once.
 * A row that was missing cannot be locked, so its insert is a plain one: if another process has made the row
 * meanwhile, the duplicate undoes the whole statement.
 */
function batchStatement(
  { table, settings }: Session,
  guesses: readonly RowGuess[],
  groupOf: ReadonlyMap<string, number>,
  terms: WriteTerms,
  bind: Bind,
): string {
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
    SELECT now_ms, NOT ${inTime} AS is_untimely, wrong FROM verdict`;
}

function isInTime(nowMs: string, { fromMs, toMs }: WriteTerms, bind: Bind): string {
  return `(${nowMs} BETWEEN ${bind(fromMs)}::float8 AND ${bind(toMs - 1)}::float8)`;
}
