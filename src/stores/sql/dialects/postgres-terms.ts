// Pieces of PostgreSQL's statements. Each takes the way to write a value: as a literal, or as a parameter.
import type { SqlValue } from '../driver.js';
import type { Bind, SessionSettings } from '../engine.js';
import type { Row } from '../row.js';

export const NOW_MS = "floor(date_part('epoch', clock_timestamp()) * 1000)";

/** An expression that changes a setting until its transaction ends, be that a single statement. */
export function setLocal(name: string, value: string): string {
  return `set_config('${name}', ${value}, true)`;
}

/** One expression, never null, that applies the settings which every write needs. */
export function localSettings({ lockWaitMs, durable }: SessionSettings, bind: Bind): string {
  const limitWait = setLocal('lock_timeout', bind(String(lockWaitMs)));
  return durable ? limitWait : `${limitWait} || ${setLocal('synchronous_commit', "'off'")}`;
}

/** An array travels as text, which every client can send, and which is parsed faster than a `VALUES` list. */
export function array(items: readonly SqlValue[], type: string, bind: Bind): string {
  return `${bind(`{${JSON.stringify(items).slice(1, -1)}}`)}::text::${type}[]`;
}

/** The arguments of an `unnest` that gives these rows. */
export function columnArrays(
  rows: readonly (Row | undefined)[],
  columns: readonly (keyof Row)[],
  bind: Bind,
): string {
  const arrayOf = (column: keyof Row): string =>
    array(
      rows.map((row) => row?.[column] ?? null),
      typeOf(column),
      bind,
    );
  return columns.map(arrayOf).join();
}

/** What follows `FROM` to give these rows. */
export function rowSource(rows: readonly Row[], columns: readonly (keyof Row)[], bind: Bind): string {
  if (rows.length > 1) return `unnest(${columnArrays(rows, columns, bind)})`;
  return `(VALUES (${columns.map((column) => `${bind(rows[0][column])}::${typeOf(column)}`)}))`;
}

function typeOf(column: keyof Row): string {
  return column === 'store_key' || column === 'state' ? 'text' : 'int8';
}
