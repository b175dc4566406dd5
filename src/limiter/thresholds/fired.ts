import { ownCopy } from '../../core/own-copy.js';

/**
 * The most budgets to remember, after which all are forgotten. That costs each of them two store calls at its
 * next request, but fires nothing twice, because the store has the real record.
 */
const MAX_BUDGETS = 100_000;
/**
 * How often a threshold can fire again in one window because its maximum has come back. Without this bound, two
 * API keys with different maxima on one budget would raise an alert on every request.
 */
const MAX_REPEATS = 3;

/** A threshold that has fired at least once under this maximum. */
interface Alert {
  readonly maximum: number;
  readonly share: number;
  /** How often another maximum has armed it again. */
  repeats: number;
  isArmed: boolean;
}

interface Entry {
  readonly alerts: readonly Alert[];
  readonly untilMs: number;
  /** The budget's count when the last of these thresholds fired. `noteCount` compares with it to detect a reset. */
  readonly used: number;
}

/** The thresholds that this process knows to have fired, so that later requests need not ask the store. */
export class FiredThresholds {
  private readonly byBudget = new Map<string, Entry>();

  constructor(private readonly now: () => number) {}

  has(key: string, maximum: number, share: number): boolean {
    return this.alertOf(key, maximum, share)?.isArmed === false;
  }

  /** Returns how often `noteMaximum` has armed this threshold again. Each time has its own marker in the store. */
  repeatsOf(key: string, maximum: number, share: number): number {
    return this.alertOf(key, maximum, share)?.repeats ?? 0;
  }

  add(key: string, maximum: number, shares: readonly number[], used: number, untilMs: number): void {
    const earlier = this.entryOf(key)?.alerts ?? [];
    const others = earlier.filter((alert) => alert.maximum !== maximum || !shares.includes(alert.share));
    const added = shares.map((share) => ({
      maximum,
      share,
      repeats: this.repeatsOf(key, maximum, share),
      isArmed: false,
    }));
    if (this.byBudget.size >= MAX_BUDGETS) this.byBudget.clear();
    this.byBudget.set(ownCopy(key), { alerts: [...others, ...added], untilMs, used });
  }

  /** Arms the thresholds that fired under any other maximum, so that they fire again if that maximum comes back. */
  noteMaximum(key: string, maximum: number): void {
    for (const alert of this.byBudget.get(key)?.alerts ?? []) {
      if (alert.maximum === maximum || alert.isArmed || alert.repeats >= MAX_REPEATS) continue;
      alert.isArmed = true;
      alert.repeats++;
    }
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

  private alertOf(key: string, maximum: number, share: number): Alert | undefined {
    return this.entryOf(key)?.alerts.find((alert) => alert.maximum === maximum && alert.share === share);
  }

  private entryOf(key: string): Entry | undefined {
    const entry = this.byBudget.get(key);
    if (!entry || this.now() < entry.untilMs) return entry;
    this.forget(key);
    return undefined;
  }
}
