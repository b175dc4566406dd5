import { deepStrictEqual } from 'node:assert';
import { randomBytes } from 'node:crypto';
import { MAX_RECORD_LENGTH, type RecordCollection, type RecordStore } from '../../core/records.js';
import type { Trial } from './trial.js';

const COLLECTIONS: readonly RecordCollection[] = ['overrides', 'overridesVersion', 'figures'];
const PRINTABLE_ASCII = String.fromCharCode(...Array.from({ length: 95 }, (_, i) => 32 + i));

const newId = (): string => randomBytes(16).toString('hex');

/**
 * Lists the collection's texts that start with `mark`, sorted. Each test has its own mark, so it sees only its
 * own records.
 */
async function listed(records: RecordStore, collection: RecordCollection, mark: string): Promise<string[]> {
  return (await records.list(collection)).filter((text) => text.startsWith(mark)).sort();
}

/** The tests for a store that has `records`. A test that passes removes the records that it made. */
export const RECORD_CASES: Record<string, (records: RecordStore, trial: Trial) => Promise<void>> = {
  async 'keeps a record until it is replaced or removed, apart in each collection'(records) {
    const id = newId();
    const all = (): Promise<string[][]> => Promise.all(COLLECTIONS.map((each) => listed(records, each, id)));
    for (const each of COLLECTIONS) await records.put(each, { id, text: id + each, expiresAtMs: undefined });
    await records.put('figures', { id, text: id, expiresAtMs: undefined });
    deepStrictEqual(await all(), [[`${id}overrides`], [`${id}overridesVersion`], [id]]);

    await records.remove('overrides', id);
    deepStrictEqual(await all(), [[], [`${id}overridesVersion`], [id]]);
    for (const each of COLLECTIONS) await records.remove(each, id);
    deepStrictEqual(await all(), [[], [], []]);
  },

  async 'keeps any printable text, of the greatest length, until it expires'(records, trial) {
    const id = newId();
    const expiresAtMs = Math.max(Date.now(), trial.clock.now()) + 600_000;
    for (const text of [id.padEnd(MAX_RECORD_LENGTH, PRINTABLE_ASCII), `${id}'; -- ? $1 \\ `]) {
      await records.put('figures', { id, text, expiresAtMs });
      deepStrictEqual(await listed(records, 'figures', id), [text]);
    }
    await records.remove('figures', id);
  },

  async 'keeps all of many that arrive together'(records) {
    const mark = newId();
    const ids = Array.from({ length: 40 }, newId).sort();
    await Promise.all(
      ids.map((id) => records.put('overrides', { id, text: mark + id, expiresAtMs: undefined })),
    );

    deepStrictEqual(
      await listed(records, 'overrides', mark),
      ids.map((id) => mark + id),
    );
    await Promise.all(ids.map((id) => records.remove('overrides', id)));
  },
};
