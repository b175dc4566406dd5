import type { WriteResult, WriteTerms } from '../../optimistic/backend.js';
import type { SqlValue } from '../driver.js';
import type { SessionSettings } from '../engine.js';
import { type SelectRows, toBudgets } from '../read.js';
import { type BudgetRows, COLUMNS, contentOf, type Row, VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { inKeyOrder, type RowGroups, type RowGuess } from './dialect.js';
import { fitsOneStatement } from './literals.js';
import { TAKE_EXCLUDED } from './on-conflict.js';

export const NOW_MS = "floor(date_part('epoch', clock_timestamp()) * 1000)";
const CONTENT = "concat_ws(' ', format_version, spent, until_ms, state)";
const NEXT_COLUMNS = VALUE_COLUMNS.map((column) => `next_${column}`).join();

/** An expression that changes a setting until its transaction ends, be that a single statement. */
export function setLocal(name: string, value: string | number): string {
  return `set_config('${name}', '${value}', true)`;
}

/** One expression, never null, that applies the settings which every write needs. */
export function localSettings({ lockWaitMs, durable }: SessionSettings): string {
  return (
    setLocal('lock_timeout', lockWaitMs) + (durable ? '' : ` || ${setLocal('synchronous_commit', 'off')}`)
  );
}

/** The arguments of an `unnest` that gives these rows. Arrays are parsed faster than a `VALUES` list. */
export function columnArrays(rows: readonly (Row | undefined)[], columns: readonly (keyof Row)[]): string {
  const arrayOf = (column: keyof Row): string =>
    array(
      rows.map((row) => row?.[column] ?? null),
      column === 'store_key' || column === 'state' ? 'text' : 'int8',
    );
  return columns.map(arrayOf).join();
}

/** Writes the groups whose guesses are right, and reports the rows that were guessed wrong, in one statement. */
export async function writeIfUnchanged(
  session: Session,
  selectRows: SelectRows,
  groups: RowGroups,
  terms: WriteTerms,
): Promise<WriteResult<BudgetRows> | undefined> {
  const guesses = inKeyOrder(groups);
  if (!fitsOneStatement(guesses, session.engine)) return undefined;
  const groupOf = new Map(groups.flatMap((group, index) => group.map(({ key }) => [key, index])));
  const records = await session.select(batchStatement(session, guesses, groupOf, terms));

  const serverMs = Number(records[0].now_ms);
  const wrongKeys = records.flatMap(({ key }) => (key === null ? [] : String(key)));
  const isInTime = serverMs >= terms.fromMs && serverMs < terms.toMs;
  return {
    missed: new Set(isInTime ? wrongKeys.map((key) => groupOf.get(key)!) : groups.keys()),
    reading: { found: await toBudgets(session, selectRows, wrongKeys, records), serverMs },
  };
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
  { fromMs, toMs, decidedAtMs }: WriteTerms,
): string {
  const keys = guesses.map(({ key }) => key);
  const groups = keys.map((key) => groupOf.get(key)!);
  const contents = guesses.map(({ assumed }) => (assumed?.length ? contentOf(assumed[0]) : null));
  const nextRows = guesses.map(({ next }) => next?.[0]);
  const insertWhereKeyIs = (test: string): string =>
    `INSERT INTO ${table} (${COLUMNS}) SELECT key, ${NEXT_COLUMNS} FROM seen, verdict
     WHERE store_key IS ${test} AND next_spent IS NOT NULL AND grp <> ALL(missed)
       AND now_ms >= ${fromMs} AND now_ms < ${toMs}`;
  return `WITH seen AS (
      SELECT *, coalesce(assumed = ${CONTENT}, purge_at_ms <= ${decidedAtMs}, true) AS is_right
      FROM unnest(${array(keys, 'text')}, ${array(groups, 'int4')}, ${array(contents, 'text')},
        ${columnArrays(nextRows, VALUE_COLUMNS)}) AS guess (key, grp, assumed, ${NEXT_COLUMNS})
      LEFT JOIN LATERAL (SELECT ${COLUMNS} FROM ${table} WHERE store_key = key FOR UPDATE) AS stored ON true
      WHERE (SELECT ${localSettings(settings)}) IS NOT NULL
    ), verdict AS (
      SELECT coalesce(array_agg(grp), '{}') AS missed, ${NOW_MS} AS now_ms FROM seen WHERE NOT is_right
    ), updated AS (${insertWhereKeyIs('NOT NULL')} ON CONFLICT (store_key) DO UPDATE SET ${TAKE_EXCLUDED})
    ${contents.includes(null) ? `, inserted AS (${insertWhereKeyIs('NULL')})` : ''}
    SELECT now_ms, key, ${COLUMNS} FROM verdict LEFT JOIN seen ON NOT is_right`;
}

function array(items: readonly SqlValue[], type: string): string {
  return `'{${JSON.stringify(items).slice(1, -1)}}'::${type}[]`;
}
