import type { RecordStore } from '../../core/records.js';
import type { Budgets } from './budgets.js';
import type { Collection } from './client.js';

/**
 * Creates a `RecordStore` that keeps records in the budgets' collection. An `_id` is `collection:id`, so listing is one
 * index range, up to the `;` that sorts after `:`. `run` runs the calls one at a time.
 */
export function collectionRecords(
  documents: Collection,
  run: <T>(work: (budgets: Budgets) => Promise<T>) => Promise<T>,
): RecordStore {
  return {
    async put(collection, { id, text, expiresAtMs }) {
      await run((budgets) => {
        const expiry = expiresAtMs === undefined ? {} : { deleteAt: budgets.deleteAt(expiresAtMs) };
        return documents.replaceOne({ _id: `${collection}:${id}` }, { text, ...expiry }, { upsert: true });
      });
    },
    async remove(collection, id) {
      await run(() => documents.deleteOne({ _id: `${collection}:${id}` }));
    },
    async list(collection) {
      const _id = { $gt: `${collection}:`, $lt: `${collection};` };
      const records = await run(() => documents.find({ _id }, { projection: { text: 1 } }).toArray());
      return Array.from(records, ({ text }) => String(text));
    },
  };
}
