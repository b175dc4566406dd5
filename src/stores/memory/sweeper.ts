import { HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import { Timers } from '../../core/timers.js';
import { SHARD_SIZE, type Table } from './table.js';

const INTERVAL_MS = 1000;
/** After a write, the sweeper makes this many passes, `INTERVAL_MS` apart, before it sleeps until something expires. */
const PASSES_AFTER_WRITE = 30;

/**
 * Removes expired budgets on a timer, a few shards at a time. When writes stop, it sleeps until the next expiry. It
 * sets no timer if nothing will expire or the clock stands still, so that a test which runs all its fake timers ends.
 */
export class Sweeper {
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private passesLeft = 0;
  private lastPassAtMs = NaN;
  private isStopped = false;

  constructor(
    private readonly table: Table,
    private readonly clock: () => number,
  ) {
    this.noteWrite();
  }

  noteWrite(): void {
    if (this.passesLeft === 0) this.sweepAfter(INTERVAL_MS, 0);
    this.passesLeft = PASSES_AFTER_WRITE;
  }

  stop(): void {
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  private sweepAfter(delayMs: number, firstShard: number): void {
    clearTimeout(this.timer);
    if (!this.isStopped) this.timer = this.timers.after(delayMs, () => this.sweep(firstShard));
  }

  private sweep(firstShard: number): void {
    const { shards } = this.table;
    const nowMs = this.clock();
    const cutoffMs = nowMs - HOUSEKEEPING_GRACE_MS;
    for (let next = firstShard, work = 0; next < shards.length; next++) {
      if (work >= SHARD_SIZE / 2) return this.sweepAfter(1, next);
      const shard = shards[next];
      if (shard.earliestDueMs > cutoffMs) continue;
      work += shard.size;
      shard.removeExpired(cutoffMs);
    }

    const hasClockMoved = nowMs !== this.lastPassAtMs;
    this.lastPassAtMs = nowMs;
    this.passesLeft = Math.max(0, this.passesLeft - 1);
    if (this.passesLeft > 0) return this.sweepAfter(INTERVAL_MS, 0);
    const restMs = Math.min(...shards.map((shard) => shard.earliestDueMs)) - cutoffMs;
    if (hasClockMoved && restMs < Infinity) this.sweepAfter(restMs + INTERVAL_MS, 0);
  }
}
