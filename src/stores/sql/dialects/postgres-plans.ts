// Planning a batch's statement takes as long as writing fifty rows, so it should be prepared. But a plan that was
// made for a tiny table scans all of it for each row, until the server next analyzes it and so drops the plan.
// While the statistics show a table that is not tiny, or there are none, every plan still in use takes the index.
import type { SqlRow } from '../driver.js';
import type { Bind } from '../engine.js';
import type { Session, Spelling } from '../session.js';

/** A batch up to this size is prepared on any table: it has the most to gain, and a bad plan costs it the least. */
const MAX_SMALL_BATCH = 16;
const MAX_TINY_PAGES = 15;

/** The tables that were not tiny at their last large batch. */
const indexedTables = new WeakSet<Spelling>();

export function mayPrepare({ spelling }: Session, batchSize: number): boolean {
  return batchSize <= MAX_SMALL_BATCH || indexedTables.has(spelling);
}

/** Ends the select list of a batch's statement with what `noteSize` reads, if that is of use. */
export function sizeColumn({ table, settings }: Session, batchSize: number, bind: Bind): string {
  if (batchSize <= MAX_SMALL_BATCH || !settings.prepares) return '';
  return `, (SELECT relpages > ${MAX_TINY_PAGES} OR reltuples < 0 FROM pg_class
    WHERE oid = ${bind(table)}::text::regclass) AS takes_index`;
}

export function noteSize({ spelling }: Session, { takes_index }: SqlRow): void {
  if (takes_index === true) indexedTables.add(spelling);
  else if (takes_index === false) indexedTables.delete(spelling);
}
