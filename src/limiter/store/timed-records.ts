import { describeError, StoreUnavailableError } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import type { Breaker } from './breaker.js';

/** A store's records, where each call ends within the timeout, and rejects with a `StoreUnavailableError`. */
export function timedRecords(records: RecordStore, breaker: Breaker): RecordStore {
  const call = async <T>(work: () => Promise<T>): Promise<T> => {
    breaker.assertSending();
    return breaker.deadlines.limit(work()).catch((cause: unknown) => {
      // A process with no traffic learns of an outage in this way.
      breaker.suspect(cause);
      if (cause instanceof StoreUnavailableError) throw cause;
      throw new StoreUnavailableError(`The rate limit store failed: ${describeError(cause)}`, { cause });
    });
  };
  return {
    put: (collection, record) => call(() => records.put(collection, record)),
    remove: (collection, id) => call(() => records.remove(collection, id)),
    list: (collection) => call(() => records.list(collection)),
  };
}
