import { ownCopy } from '../../core/own-copy.js';

/** Forgetting a budget costs two store calls at its next request, and fires nothing twice. */
const MAX_BUDGETS = 100_000;

interface Entry {
  /** Each as `maximum:share`. */
  readonly shares: readonly string[];
  readonly untilMs: number;
  /** What stood when the last of them was claimed. */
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

  /** A count that has fallen may have been reset by another node. Only the store can tell, so forget the budget. */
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
