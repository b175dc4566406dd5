import type { RecordCollection, RecordStore } from '../../core/records.js';
import { emptyRow, parseText } from './row.js';
import type { Session } from './session.js';
import type { Table } from './table.js';

/**
 * A record is a row whose `purge_at_ms` is this much later than its end. A release that knows only budgets
 * therefore never finds one due, and the purge of one that knows records looks for them in that range.
 */
export const RECORD_PURGE_OFFSET_MS = 4e15;
const NEVER_MS = 4e15;

/**
 * The key of a record is a prefix and its id. No budget's key starts with `r`, which is no hex digit, so each
 * collection is one range of the primary key: from its prefix up to the next.
 */
const KEY_RANGES: Record<RecordCollection, readonly [prefix: string, next: string]> = {
  figures: ['rm', 'rn'],
  overridesVersion: ['rn', 'ro'],
  overrides: ['ro', 'rp'],
};

/** More than any collection holds. MySQL needs a `LIMIT` to override its `sql_select_limit`. */
const MAX_LISTED = 1_000_000;

/** Keeps records in the table of the budgets. `run` lends the housekeeping connection. */
export function tableRecords(run: <T>(work: (table: Table) => Promise<T>) => Promise<T>): RecordStore {
  const put: RecordStore['put'] = (collection, { id, text, expiresAtMs = NEVER_MS }) => {
    const key = KEY_RANGES[collection][0] + id;
    const purge_at_ms = RECORD_PURGE_OFFSET_MS + Math.min(Math.ceil(expiresAtMs), NEVER_MS);
    const row = { ...emptyRow(key), state: text, purge_at_ms };
    return run((table) => table.run((session) => table.dialect.put(session, row), [key]));
  };
  return {
    put,
    // Unlike a DELETE, a write can be made again if the app rolls it back on SQLite. The purge takes the row.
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
  // Oracle stores an empty text as null.
  return Array.from(rawRows, (rawRow) => parseText(rawRow.state) ?? '');
}
