// Fragments of PostgreSQL statements. The `bind` parameter writes a value either as a literal or as a placeholder.
import type { SqlValue } from '../driver.js';
import type { Bind, SessionSettings } from '../engine.js';
import type { Row } from '../row.js';

export const NOW_MS = "floor(date_part('epoch', clock_timestamp()) * 1000)";

/** Returns an SQL expression that changes a setting until the end of the transaction, or of a lone statement. */
export function setLocal(name: string, value: string): string {
  return `set_config('${name}', ${value}, true)`;
}

/**
 * Returns an SQL expression that sets `lock_timeout` and, unless `durable`, turns off `synchronous_commit`. It is never
 * null.
 */
export function localSettings({ lockWaitMs, durable }: SessionSettings, bind: Bind): string {
  const limitWait = setLocal('lock_timeout', bind(String(lockWaitMs)));
  return durable ? limitWait : `${limitWait} || ${setLocal('synchronous_commit', "'off'")}`;
}

/**
 * Binds a list as an SQL array. It is sent as text, which every client supports and which parses faster than `VALUES`.
 */
export function array(items: readonly SqlValue[], type: string, bind: Bind): string {
  return `${bind(`{${JSON.stringify(items).slice(1, -1)}}`)}::text::${type}[]`;
}

/** Returns one SQL array for each column of these rows, as the arguments of an `unnest`. */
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

/** Returns an SQL expression for a `FROM` clause that yields these rows. */
export function rowSource(rows: readonly Row[], columns: readonly (keyof Row)[], bind: Bind): string {
  if (rows.length > 1) return `unnest(${columnArrays(rows, columns, bind)})`;
  return `(VALUES (${columns.map((column) => `${bind(rows[0][column])}::${typeOf(column)}`)}))`;
}

function typeOf(column: keyof Row): string {
  return column === 'store_key' || column === 'state' ? 'text' : 'int8';
}
