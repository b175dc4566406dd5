import type { RecordCollection, RecordStore } from '../../core/records.js';
import { emptyRow, parseText } from './row.js';
import type { Session } from './session.js';
import type { Table } from './table.js';

/**
 * A record's row has its expiry plus this offset in `purge_at_ms`. The purge of a release that knows only budgets
 * therefore never deletes it, and ours looks for expired records in that range.
 */
export const RECORD_PURGE_OFFSET_MS = 4e15;
const NEVER_MS = 4e15;

/**
 * The range of primary keys for each collection. A record's key is the prefix plus its id, and sorts before `next`. No
 * budget's key is in these ranges, because `r` is not a hex digit.
 */
const KEY_RANGES: Record<RecordCollection, readonly [prefix: string, next: string]> = {
  figures: ['rm', 'rn'],
  overridesVersion: ['rn', 'ro'],
  overrides: ['ro', 'rp'],
};

/** The `LIMIT` for listing records, above any collection's size. MySQL needs one to override its `sql_select_limit`. */
const MAX_LISTED = 1_000_000;

/** Creates a `RecordStore` that keeps records in the budgets' table. `run` runs work on the housekeeping connection. */
export function tableRecords(run: <T>(work: (table: Table) => Promise<T>) => Promise<T>): RecordStore {
  const put: RecordStore['put'] = (collection, { id, text, expiresAtMs = NEVER_MS }) => {
    const key = KEY_RANGES[collection][0] + id;
    const purge_at_ms = RECORD_PURGE_OFFSET_MS + Math.min(Math.ceil(expiresAtMs), NEVER_MS);
    const row = { ...emptyRow(key), state: text, purge_at_ms };
    return run((table) => table.run((session) => table.dialect.put(session, row), [key]));
  };
  return {
    put,
    // Remove a record by marking it expired, for the purge to delete. Unlike a DELETE, that write can be repeated if
    // the app rolls it back on SQLite.
    remove: (collection, id) => put(collection, { id, text: '', expiresAtMs: 0 }),
    list: (collection) => run((table) => table.run((session) => listTexts(session, collection))),
  };
}

async function listTexts(session: Session, collection: RecordCollection): Promise<string[]> {
  const [key, state, purgeAt] = ['store_key', 'state', 'purge_at_ms'].map((name) => session.quote(name));
  const [prefix, next] = KEY_RANGES[collection];
  const rawRows = await session.select(
    `SELECT ${state} FROM ${session.table}
     WHERE ${key} > '${prefix}' AND ${key} < '${next}' AND ${purgeAt} > ${RECORD_PURGE_OFFSET_MS}
     ORDER BY ${key} ${session.engine.firstRows(MAX_LISTED)}`,
  );
  // Read null as an empty text, because Oracle stores an empty text as null.
  return Array.from(rawRows, (rawRow) => parseText(rawRow.state) ?? '');
}
