import { performance } from 'node:perf_hooks';
import type { Job } from './decide.js';

/** How long a way of working that failed is avoided before it is tried again. */
const AVOID_MS = 1000;
/** A wrong guess for a smaller batch costs little more than the read that would have replaced it. */
const MIN_LARGE_BATCH = 16;
/** About as many right guesses as it takes to win back a wrong one that was not expected. */
const HITS_TO_TRUST = 16;

/** What recent batches have shown of other processes, so that the next do not repeat what failed. */
export class Contention {
  /** Until when each budget is taken to be contended, earliest first. */
  private readonly contendedUntilMs = new Map<string, number>();
  private staleUntilMs = 0;
  private hitsInARow = 0;

  /** Whether no other process seems to use the budgets of this one. */
  get areGuessesReliable(): boolean {
    return this.hitsInARow >= HITS_TO_TRUST;
  }

  /** Others keep changing these budgets between a read and a write, or queue for their locks. */
  noteContended(keys: readonly string[]): void {
    const untilMs = performance.now() + AVOID_MS;
    for (const key of keys) {
      this.contendedUntilMs.delete(key);
      this.contendedUntilMs.set(key, untilMs);
    }
  }

  noteGuess(wasRight: boolean): void {
    this.hitsInARow = wasRight ? this.hitsInARow + 1 : 0;
  }

  /** So many of a batch's groups were decided on a memory that was out of date. */
  noteMisses(missed: number, groups: number): void {
    this.noteGuess(missed === 0);
    if (groups >= MIN_LARGE_BATCH && missed > groups / 2) this.staleUntilMs = performance.now() + AVOID_MS;
  }

  /** Whether any guess for these jobs is likely to lose a race. */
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

  /** Whether a first guess for these jobs is likely to be wrong, and costly. */
  areGuessesStale(jobs: readonly Job[]): boolean {
    return jobs.length >= MIN_LARGE_BATCH && performance.now() < this.staleUntilMs;
  }
}
