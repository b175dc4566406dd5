import { randomUUID } from 'node:crypto';
import { describeError } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import { Timers } from '../../core/timers.js';
import type { LimiterEvents } from '../reporting/events.js';
import { fromRecord, type Override, recordIdOf, toRecord } from './override.js';

const POLL_MS = 1000;
/**
 * On every 60th poll, all overrides are read even if the version is unchanged. A process may have died after
 * writing an override and before updating the version.
 */
const POLLS_PER_FULL_READ = 60;
/** How many reads in a row must fail before a warning. By then, an outage has been detected and logged instead. */
const FAILURES_TO_WARN = 3;
const VERSION_ID = '0'.repeat(32);

/**
 * Saves overrides in the shared store, and polls for those that other processes save. Every change also writes
 * a new random version, so a poll usually has to read only that version.
 */
export class OverrideRecords {
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private version: string | undefined;
  private polls = 0;
  /**
   * Counts this process's writes. `read` discards its list if a write ended meanwhile, since the list may lack
   * it.
   */
  private writes = 0;
  private failures = 0;
  private isClosed = false;

  constructor(
    private readonly records: RecordStore,
    private readonly isStoreDown: () => boolean,
    private readonly events: LimiterEvents,
    private readonly onRead: (overrides: Override[]) => void,
  ) {}

  /** Reads the overrides now, and again every second until `close`. */
  async poll(): Promise<void> {
    await this.refresh();
    if (!this.isClosed) this.timer = this.timers.after(POLL_MS, () => void this.poll());
  }

  /**
   * Reads the overrides if they have changed. It never rejects: if the store fails, the last ones read stay in
   * force.
   */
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
