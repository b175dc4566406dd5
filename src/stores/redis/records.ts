import { performance } from 'node:perf_hooks';
import { StoreUnavailableError } from '../../core/errors.js';
import type { RecordCollection, RecordStore, StoredRecord } from '../../core/records.js';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import { TIMEOUT_SHARE } from '../batcher.js';
import { defineScript, type ScriptClient } from './client.js';
import { APP_CLOCK_GRACE_MS } from './lua/budget-value.js';
import { LIST_RECORDS_SCRIPT, WRITE_RECORD_SCRIPT } from './lua/records-script.js';
import { DeadlineClock } from './deadline-clock.js';
import type { Settings } from './settings.js';

const WRITE = defineScript(WRITE_RECORD_SCRIPT);
const LIST = defineScript(LIST_RECORDS_SCRIPT);
const START_CURSOR = '0';

/** Keeps each collection of records in a Redis hash. Its calls go straight to the client, so they hold up no check. */
export class RedisRecords implements RecordStore {
  private readonly clock = new DeadlineClock();

  constructor(
    private readonly client: ScriptClient,
    private readonly settings: Settings,
  ) {}

  put(collection: RecordCollection, { id, text, expiresAtMs }: StoredRecord): Promise<void> {
    return this.write(collection, [id, text, expiresAtMs ?? false]);
  }

  remove(collection: RecordCollection, id: string): Promise<void> {
    return this.write(collection, [id]);
  }

  async list(collection: RecordCollection): Promise<string[]> {
    // Collect the texts by id, because HSCAN can return a record twice.
    const textsById = new Map<string, string>();
    let cursor = START_CURSOR;
    do {
      const [next, page] = (await this.client.run(LIST, [this.keyOf(collection)], cursor)) as unknown[][];
      for (let i = 0; i < page.length; i += 2) textsById.set(String(page[i]), String(page[i + 1]));
      cursor = String(next);
    } while (cursor !== START_CURSOR);
    return [...textsById.values()];
  }

  private keyOf(collection: RecordCollection): string {
    return `${this.settings.keyPrefix}records:{${collection}}`;
  }

  /**
   * Saves or deletes a record, and retries a call that arrived late. The call has a deadline, because a client that was
   * offline could otherwise apply it long after its caller saw it fail.
   */
  private async write(collection: RecordCollection, record: readonly unknown[]): Promise<void> {
    const { clock, timeoutMs } = this.settings.context;
    const keys = [this.keyOf(collection), `${this.keyOf(collection)}:expiries`];
    const graceMs = clock ? APP_CLOCK_GRACE_MS : HOUSEKEEPING_GRACE_MS;
    const sinceMs = performance.now();
    do {
      const fields = [this.clock.deadlineMs(sinceMs, timeoutMs), clock?.() ?? false, graceMs, ...record];
      const [serverMs, isApplied] = (await this.client.run(WRITE, keys, JSON.stringify(fields))) as unknown[];
      this.clock.observe(Number(serverMs));
      if (isApplied) return;
    } while (performance.now() - sinceMs < timeoutMs * TIMEOUT_SHARE);
    throw new StoreUnavailableError(`the record did not reach Redis within ${timeoutMs} ms`);
  }
}
