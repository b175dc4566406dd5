// Pieces of the statements of MySQL and MariaDB. Each engine ignores the comments that are meant for the other.
import { VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { literal } from './literals.js';

// UNIX_TIMESTAMP(NOW(3)) would be wrong for an hour a year in a zone with summer time.
export const NOW_MS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";
/** With another `completion_type`, a `COMMIT` of the app's begins a transaction that nobody ends. */
export const AUTOCOMMITS = "(@@autocommit = 1 AND @@completion_type <> 'CHAIN')";
/** In comments that only the versions which have it obey: MySQL 8.0.1 and MariaDB 10.6. */
export const SKIP_LOCKED = 'FOR UPDATE /*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */';
export const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = VALUES(${column})`).join();

/** InnoDB locks each row that it looks at, so it must not scan a small table rather than use the key. */
export const byKey = ({ table }: Session): string => `${table} AS r FORCE INDEX (PRIMARY)`;
export const isAmong = (keys: readonly string[]): string => `store_key IN (${keys.map(literal)})`;

/** Limits any statement's time on MariaDB. InnoDB's own timeout is in whole seconds. */
export const onMariaDbWithin = (timeMs: number): string =>
  `/*M! SET STATEMENT max_statement_time = ${timeMs / 1000} FOR */`;

/** Finds a table in `information_schema.tables`. */
export function isTableNamed(tableName: string): string {
  const [name, schema] = tableName.split('.').reverse();
  return `table_schema = ${schema ? literal(schema) : 'DATABASE()'} AND table_name = ${literal(name)}`;
}
