// Fragments of MySQL and MariaDB statements. MariaDB alone runs `/*M!` comments, and it skips MySQL's `/*!80001` ones.
import { VALUE_COLUMNS } from '../row.js';
import type { Session } from '../session.js';
import { literal } from './literals.js';

// The server's time in Unix ms. UNIX_TIMESTAMP(NOW(3)) would be wrong for an hour a year in a zone with summer time.
export const NOW_MS = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";
/**
 * An SQL condition that holds if each statement commits by itself. With a `completion_type` of CHAIN it may not,
 * because every `COMMIT` of the app's begins a new transaction.
 */
export const AUTOCOMMITS = "(@@autocommit = 1 AND @@completion_type <> 'CHAIN')";
/** `FOR UPDATE`, with `SKIP LOCKED` in comments that only MySQL 8.0.1, MariaDB 10.6 and later versions obey. */
export const SKIP_LOCKED = 'FOR UPDATE /*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */';
export const TAKE_NEW_VALUES = VALUE_COLUMNS.map((column) => `${column} = VALUES(${column})`).join();

/**
 * Names the table with a hint to use its primary key. InnoDB might otherwise scan a small table, and lock every row.
 */
export const byKey = ({ table }: Session): string => `${table} AS r FORCE INDEX (PRIMARY)`;
export const isAmong = (keys: readonly string[]): string => `store_key IN (${keys.map(literal)})`;

/** Returns a prefix that limits a statement's time on MariaDB. InnoDB's own lock timeout has only whole seconds. */
export const onMariaDbWithin = (timeMs: number): string =>
  `/*M! SET STATEMENT max_statement_time = ${timeMs / 1000} FOR */`;

/** Returns the SQL condition that selects this table's row in `information_schema.tables`. */
export function isTableNamed(tableName: string): string {
  const [name, schema] = tableName.split('.').reverse();
  return `table_schema = ${schema ? literal(schema) : 'DATABASE()'} AND table_name = ${literal(name)}`;
}
