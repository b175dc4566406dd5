import { ownCopy } from '../../core/own-copy.js';

/**
 * The most budgets to remember, after which all are forgotten. That costs each of them two store calls at its
 * next request, but fires nothing twice, because the store has the real record.
 */
const MAX_BUDGETS = 100_000;

interface Entry {
  /** The thresholds that have fired, each written as `maximum:share`. */
  readonly shares: readonly string[];
  readonly untilMs: number;
  /** The budget's count when the last of these thresholds fired. `noteCount` compares with it to detect a reset. */
  readonly used: number;
}

/** The thresholds that this process knows to have fired, so that later requests need not ask the store. */
export class FiredThresholds {
  private readonly byBudget = new Map<string, Entry>();

  constructor(private readonly now: () => number) {}

  has(key: string, maximum: number, share: number): boolean {
    return this.entryOf(key)?.shares.includes(`${maximum}:${share}`) ?? false;
  }

  add(key: string, maximum: number, shares: readonly number[], used: number, untilMs: number): void {
    const earlier = this.entryOf(key)?.shares ?? [];
    if (this.byBudget.size >= MAX_BUDGETS) this.byBudget.clear();
    const added = shares.map((share) => `${maximum}:${share}`);
    this.byBudget.set(ownCopy(key), { shares: [...earlier, ...added], untilMs, used });
  }

  /**
   * Forgets the budget's fired thresholds if its count is lower than when they fired. Another process may have
   * reset it, so the store must be asked again.
   */
  noteCount(key: string, used: number): void {
    if (used < (this.byBudget.get(key)?.used ?? 0)) this.forget(key);
  }

  forget(key: string): void {
    this.byBudget.delete(key);
  }

  private entryOf(key: string): Entry | undefined {
    const entry = this.byBudget.get(key);
    if (!entry || this.now() < entry.untilMs) return entry;
    this.forget(key);
    return undefined;
  }
}
