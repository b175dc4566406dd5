// Decides whether a batch's statement may be prepared on PostgreSQL. Preparing saves about as much time as writing
// fifty rows takes. But a plan made for a tiny table scans all of it for each row, until the table is next analyzed. So
// a large batch is prepared only while the statistics are absent or show a larger table, which gives index scans.
import type { SqlRow } from '../driver.js';
import type { Bind } from '../engine.js';
import type { Session, Spelling } from '../session.js';

/**
 * A batch up to this size is always prepared, because it gains the most from that and loses the least from a bad plan.
 */
const MAX_SMALL_BATCH = 16;
const MAX_TINY_PAGES = 15;

/** The tables whose statistics, at their last large batch, were sure to give an index scan. */
const indexedTables = new WeakSet<Spelling>();

export function mayPrepare({ spelling }: Session, batchSize: number): boolean {
  return batchSize <= MAX_SMALL_BATCH || indexedTables.has(spelling);
}

/**
 * Returns an extra select column, `takes_index`, for `noteSize` to read. It is empty for a small or unprepared batch.
 */
export function sizeColumn({ table, settings }: Session, batchSize: number, bind: Bind): string {
  if (batchSize <= MAX_SMALL_BATCH || !settings.prepares) return '';
  return `, (SELECT relpages > ${MAX_TINY_PAGES} OR reltuples < 0 FROM pg_class
    WHERE oid = ${bind(table)}::text::regclass) AS takes_index`;
}

export function noteSize({ spelling }: Session, { takes_index }: SqlRow): void {
  if (takes_index === true) indexedTables.add(spelling);
  else if (takes_index === false) indexedTables.delete(spelling);
}
