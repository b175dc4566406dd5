import { randomUUID } from 'node:crypto';
import { describeError } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import { Timers } from '../../core/timers.js';
import type { LimiterEvents } from '../reporting/events.js';
import { fromRecord, type Override, recordIdOf, toRecord } from './override.js';

const POLL_MS = 1000;
/** A writer may die between its record and the version, so now and then the version is not believed. */
const POLLS_PER_FULL_READ = 60;
/** By then a store that is down has been reported as that. */
const FAILURES_TO_WARN = 3;
const VERSION_ID = '0'.repeat(32);

/** Keeps overrides in the shared store, and notices those of other nodes by a version that each change replaces. */
export class OverrideRecords {
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private version: string | undefined;
  private polls = 0;
  /** A list that was read while this process wrote may lack what it wrote. */
  private writes = 0;
  private failures = 0;
  private isClosed = false;

  constructor(
    private readonly records: RecordStore,
    private readonly isStoreDown: () => boolean,
    private readonly events: LimiterEvents,
    private readonly onRead: (overrides: Override[]) => void,
  ) {}

  /** Reads them now, and then once a second. */
  async follow(): Promise<void> {
    await this.refresh();
    if (!this.isClosed) this.timer = this.timers.after(POLL_MS, () => void this.follow());
  }

  /** Never rejects: what was last read holds through an outage. */
  async refresh(): Promise<void> {
    if (this.isStoreDown()) return;
    try {
      await this.read();
      this.failures = 0;
    } catch (error) {
      if (++this.failures !== FAILURES_TO_WARN || this.isStoreDown()) return;
      this.events.emit(
        'warning',
        `Could not read the overrides, so the last ones hold: ${describeError(error)}`,
      );
    }
  }

  put(override: Override): Promise<void> {
    return this.write(() => this.records.put('overrides', toRecord(override)));
  }

  remove(override: Pick<Override, 'policy' | 'digest'>): Promise<void> {
    return this.write(() => this.records.remove('overrides', recordIdOf(override)));
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private async read(): Promise<void> {
    const writes = this.writes;
    const [version] = await this.records.list('overridesVersion');
    const isDue = version !== undefined && ++this.polls % POLLS_PER_FULL_READ === 0;
    if (version === this.version && !isDue) return;
    const texts = await this.records.list('overrides');
    if (writes !== this.writes) return;
    this.version = version;
    this.onRead(texts.flatMap((text) => this.parse(text)));
  }

  private parse(text: string): Override[] {
    try {
      return [fromRecord(text)];
    } catch {
      this.events.emit('warning', 'A stored override is corrupt, and is ignored.');
      return [];
    }
  }

  private async write(change: () => Promise<void>): Promise<void> {
    const version = { id: VERSION_ID, text: randomUUID(), expiresAtMs: undefined };
    try {
      await change();
      await this.records.put('overridesVersion', version);
    } finally {
      this.writes++;
    }
  }
}
