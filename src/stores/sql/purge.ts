import { describeError } from '../../core/errors.js';
import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { StoreContext } from '../../core/store.js';
import { RECORD_PURGE_OFFSET_MS } from './records.js';
import type { Session } from './session.js';
import type { Table } from './table.js';

const INTERVAL_MS = 10_000;
/** While expired rows remain, the purge pauses after each step for this many times as long as the step took. */
const REST_RATIO = 3;
const MAX_STEP_ROWS = 512;
const OWN_KEY = /^(r[a-z])?[\da-f]+$/;

/** Deletes expired rows in steps, on a timer. It warns once when the steps begin to fail. */
export class Purger {
  private timer?: NodeJS.Timeout;
  private isStopped = false;
  private isFailing = false;

  /** `purge` deletes one step's worth of rows, and resolves to whether more may have expired. */
  constructor(
    private readonly purge: () => Promise<boolean>,
    private readonly warn: StoreContext['warn'],
  ) {
    this.schedule(INTERVAL_MS);
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private schedule(delayMs: number): void {
    if (!this.isStopped) this.timer = setTimeout(() => void this.step(), delayMs).unref();
  }

  private async step(): Promise<void> {
    const startedMs = performance.now();
    let hasMore = false;
    try {
      hasMore = await this.purge();
      this.isFailing = false;
    } catch (error) {
      if (!this.isFailing) this.warn(`Could not purge expired rate limits: ${describeError(error)}`);
      this.isFailing = true;
    }
    this.schedule(
      hasMore ? Math.min((performance.now() - startedMs) * REST_RATIO, INTERVAL_MS) : INTERVAL_MS,
    );
  }
}

/** How many rows one step of the purge deletes at most. */
export function purgeStepOf({ dialect }: Table): number {
  return Math.min(2 * dialect.maxBatchSize, MAX_STEP_ROWS);
}

/** Deletes one step's worth of the longest-expired budgets and records, and resolves to whether more may remain. */
export function purgeSome(table: Table, nowMs: number): Promise<boolean> {
  const dueMs = Math.floor(nowMs) - HOUSEKEEPING_GRACE_MS;
  return table.run(async (session) => {
    if (session.isInAppTransaction) return false;
    const hasMoreBudgets = await purgeRange(table, session, 0, dueMs);
    const hasMoreRecords = await purgeRange(table, session, RECORD_PURGE_OFFSET_MS, dueMs);
    return hasMoreBudgets || hasMoreRecords;
  });
}

async function purgeRange(table: Table, session: Session, offsetMs: number, dueMs: number): Promise<boolean> {
  const maxRows = purgeStepOf(table);
  const purgeAt = session.quote('purge_at_ms');
  const rawRows = await session.select(
    (bind) =>
      `SELECT ${session.quote('store_key')} FROM ${session.table}
       WHERE ${purgeAt} BETWEEN ${offsetMs} AND ${bind(offsetMs + dueMs)}
       ORDER BY ${purgeAt} ${session.engine.firstRows(maxRows)}`,
  );
  // Skip keys that the store cannot have made, because dialects put keys into their statements without escaping.
  const keys = rawRows.map((rawRow) => String(rawRow.store_key)).filter((key) => OWN_KEY.test(key));
  if (keys.length === 0) return false;
  await session.transaction(() => table.dialect.remove(session, keys.sort(), offsetMs + dueMs));
  return rawRows.length === maxRows;
}
