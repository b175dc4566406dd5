import { describeError } from '../../core/errors.js';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { StoreContext } from '../../core/store.js';
import { readClock } from './read.js';
import type { Database } from './set-up.js';

const INTERVAL_MS = 10_000;
/** While rows remain, a step is followed by a rest this many times its length. */
const REST_RATIO = 3;

/** Deletes expired rows in small steps, on one connection. */
export class Purger {
  private timer?: NodeJS.Timeout;
  private stepping?: Promise<void>;
  private isStopped = false;
  private isFailing = false;

  /** `database` gives nothing during an outage, which the limiter reports. */
  constructor(
    private readonly database: () => Database | undefined,
    private readonly context: StoreContext,
  ) {
    this.schedule(INTERVAL_MS);
  }

  async stop(): Promise<void> {
    this.isStopped = true;
    clearTimeout(this.timer);
    await this.stepping;
  }

  private schedule(delayMs: number): void {
    if (!this.isStopped) this.timer = setTimeout(() => (this.stepping = this.step()), delayMs).unref();
  }

  private async step(): Promise<void> {
    const startedMs = performance.now();
    let hasMore = false;
    try {
      const database = this.database();
      if (database) hasMore = await purgeSome(database, this.context.clock);
      this.isFailing = false;
    } catch (error) {
      if (!this.isFailing) this.context.warn(`Could not purge expired rate limits: ${describeError(error)}`);
      this.isFailing = true;
    }
    this.schedule(
      hasMore ? Math.min((performance.now() - startedMs) * REST_RATIO, INTERVAL_MS) : INTERVAL_MS,
    );
  }
}

/** Deletes the rows that have been due for longest, and tells whether more may be. */
export function purgeSome({ dialect, run }: Database, clock: StoreContext['clock']): Promise<boolean> {
  const maxRows = 2 * dialect.maxBatchSize;
  return run(async (session) => {
    // On SQLite, the app's own transaction is open on this connection.
    if (session.runner.isTransactionActive) return false;
    await dialect.settle?.(session);
    const dueMs = Math.floor(clock ? clock() : await readClock(session, dialect)) - HOUSEKEEPING_GRACE_MS;
    const purgeAt = session.quote('purge_at_ms');
    const { records } = await session.query(
      `SELECT ${session.quote('store_key')} FROM ${session.table} WHERE ${purgeAt} <= ${dueMs}
       ORDER BY ${purgeAt} ${dialect.engine.firstRows(maxRows)}`,
    );
    // Dialects write keys into their statements, so a row that the store did not make is left alone.
    const keys = records.map((record) => String(record.store_key)).filter((key) => /^[\da-f]+$/.test(key));
    if (keys.length > 0) await session.transaction(() => dialect.remove(session, keys.sort(), dueMs));
    return keys.length > 0 && records.length === maxRows;
  });
}
