import type { Outcome } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';
import type { LimitCharge } from '../charges/charge.js';
import { usedOf } from '../charges/decision.js';
import type { ReceiptLine } from '../charges/receipt.js';

/**
 * Returns the thresholds that this charge crossed: the usage was below them before its cost, and is now at or
 * above them.
 */
export function sharesCrossedBy(charge: LimitCharge, outcome: Outcome): number[] {
  const used = usedOf(charge, outcome);
  // Divide the usage instead of multiplying the share. In floating point 0.07 * 100 is above 7, so 7 of 100
  // would miss 0.07.
  return charge.policy.thresholds.filter(
    (share) => (used - charge.cost) / charge.limit < share && share <= used / charge.limit,
  );
}

/**
 * Whether the true usage cannot be told from this outcome. A store without the feature `usage` reports only
 * `remaining`, which is 0 for a blocked client whatever it has used.
 */
export function hidesUsage({ used, fits, remaining }: Outcome): boolean {
  return used === undefined && !fits && remaining === 0;
}

/**
 * Tracks this process's calls on one budget with thresholds. It exists only while calls or checks on it are
 * unfinished.
 */
export class Watch {
  /**
   * The receipt lines of the calls that have not ended. They may yet be refunded or settled, so they do not
   * count yet.
   */
  readonly open = new Set<ReceiptLine>();
  /**
   * The highest usage that the outcomes of ended calls have shown. It is an upper bound, which the store may
   * lower.
   */
  highest = 0;
  /** The thresholds that ended calls have crossed. It is used only for a sliding window or a token bucket. */
  readonly crossed = new Set<number>();
  /**
   * Whether an ended call was refunded or settled lower. `highest` may then be too high, so the store must be
   * read.
   */
  hasGivenBack = false;
  /** If the client was refused because its budget is used up, the time until which that holds. Otherwise 0. */
  refusedUntilMs = 0;
  /** When the latest cost stops counting. */
  lapsesAtMs = 0;
  /**
   * The last task that was queued for this budget. Each new task is chained to it, so that they run one at a
   * time.
   */
  work: Promise<void> | undefined;
  /** Whether a check of the thresholds is queued and has not begun, so that another need not be queued. */
  isQueued = false;

  /** `charge` is the latest charge on the budget. The thresholds are shares of its maximum. */
  constructor(public charge: LimitCharge) {}

  /**
   * Whether the budget is a fixed window or period, whose thresholds fire once in each window. Under other
   * strategies the usage falls gradually, and a threshold fires whenever a call crosses it from below.
   */
  get isFixed(): boolean {
    return TRAITS[this.charge.strategy].resetsAtWindowEnd;
  }

  get openCost(): number {
    let cost = 0;
    for (const line of this.open) cost += line.cost;
    return cost;
  }

  /**
   * Records the usage that an ended call's outcome showed. `finalCost` is what is left of its cost after any
   * refund or settlement.
   */
  addCost(charge: LimitCharge, outcome: Outcome, finalCost: number): void {
    const used = usedOf(charge, outcome);
    this.lapsesAtMs = outcome.lapsesAtMs || this.lapsesAtMs;
    if (this.isFixed) {
      this.highest = Math.max(this.highest, used - charge.cost + finalCost);
      return;
    }
    this.highest = this.crossed.size > 0 ? Math.max(this.highest, used) : used;
    for (const share of sharesCrossedBy(charge, outcome)) this.crossed.add(share);
    this.hasGivenBack ||= finalCost < charge.cost;
  }

  /**
   * Returns the thresholds that are reached at a usage of `usage`, whether or not they have already fired. The
   * threshold 1 is also reached if the client was refused because its budget is used up.
   */
  sharesAt(usage: number): number[] {
    const { limit, policy } = this.charge;
    return policy.thresholds.filter(
      (share) =>
        (share === 1 && this.refusedUntilMs > 0) ||
        (share <= usage / limit && (this.isFixed || this.crossed.has(share))),
    );
  }
}
