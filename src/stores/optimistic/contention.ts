import { performance } from 'node:perf_hooks';
import type { Job } from './decide.js';

/** After guessing has failed, how long the loop reads or locks first before it tries guessing again. */
const AVOID_MS = 1000;
/**
 * From this size on, a batch reads first if its guesses are likely stale. For a smaller one a miss costs about as much.
 */
const MIN_LARGE_BATCH = 16;

/**
 * Tracks how often recent guesses failed because of other processes, so that the loop can read or lock first instead.
 */
export class Contention {
  /** For each contended budget, the time until which it counts as contended. The earliest time comes first. */
  private readonly contendedUntilMs = new Map<string, number>();
  private staleUntilMs = 0;

  /** Marks these budgets as contended for `AVOID_MS`, so that batches lock them instead of guessing. */
  noteContended(keys: readonly string[]): void {
    const untilMs = performance.now() + AVOID_MS;
    for (const key of keys) {
      this.contendedUntilMs.delete(key);
      this.contendedUntilMs.set(key, untilMs);
    }
  }

  /**
   * Records that `missed` of a batch's `groups` were guessed wrong. If that is most of a large batch, guesses count as
   * stale.
   */
  noteMisses(missed: number, groups: number): void {
    if (groups >= MIN_LARGE_BATCH && missed > groups / 2) this.staleUntilMs = performance.now() + AVOID_MS;
  }

  /** Whether any budget of these jobs is marked as contended, so that a guess would probably fail. */
  isContended(jobs: readonly Job[]): boolean {
    const { contendedUntilMs } = this;
    if (contendedUntilMs.size === 0) return false;
    const nowMs = performance.now();
    for (const [key, untilMs] of contendedUntilMs) {
      if (untilMs > nowMs) break;
      contendedUntilMs.delete(key);
    }
    return jobs.some(({ budgets }) => budgets.some(({ key }) => contendedUntilMs.has(key)));
  }

  /** Whether this is a large batch, and a recent large batch guessed most of its budgets wrong. */
  areGuessesStale(jobs: readonly Job[]): boolean {
    return jobs.length >= MIN_LARGE_BATCH && performance.now() < this.staleUntilMs;
  }
}
