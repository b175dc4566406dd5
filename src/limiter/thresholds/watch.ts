import type { Outcome } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';
import type { LimitCharge } from '../charges/charge.js';
import { usedOf } from '../charges/decision.js';
import type { ReceiptLine } from '../charges/receipt.js';

/** The shares that a cost took its budget to, from below. */
export function sharesCrossedBy(charge: LimitCharge, outcome: Outcome): number[] {
  const used = usedOf(charge, outcome);
  // Dividing keeps 7 of 100 at a share of 0.07, where 0.07 * 100 is above 7.
  return charge.policy.thresholds.filter(
    (share) => (used - charge.cost) / charge.limit < share && share <= used / charge.limit,
  );
}

/** A store without the feature `usage` reports a blocked client as having nothing left, whatever it has used. */
export function hidesUsage({ used, fits, remaining }: Outcome): boolean {
  return used === undefined && !fits && remaining === 0;
}

/** What this process has seen of one budget with thresholds, for as long as it has calls on it to judge. */
export class Watch {
  /** The requests that have not ended. What they cost may yet change, so it does not stand. */
  readonly open = new Set<ReceiptLine>();
  /** The highest count that could stand, going by the calls that have ended. */
  highest = 0;
  /** The shares that those calls crossed. Only a sliding window or a token bucket needs them. */
  readonly crossed = new Set<number>();
  /** Whether one of those calls gave something back, so that only the store knows the count. */
  hasGivenBack = false;
  /** If the client has been refused for want of budget: when that refusal stops holding. Otherwise 0. */
  refusedUntilMs = 0;
  /** When the latest cost stops counting. */
  lapsesAtMs = 0;
  /** The last piece of work that is queued for this budget. They run one at a time. */
  work: Promise<void> | undefined;
  /** Whether a judgement is queued and has not begun. */
  isQueued = false;

  /** `charge` is the latest, whose maximum holds. */
  constructor(public charge: LimitCharge) {}

  /** A fixed window or period fires by its level. The other strategies drain by themselves, and fire by crossings. */
  get isFixed(): boolean {
    return TRAITS[this.charge.strategy].resetsAtWindowEnd;
  }

  get openCost(): number {
    let cost = 0;
    for (const line of this.open) cost += line.cost;
    return cost;
  }

  /** Notes a cost that the store has recorded, of which `standing` is left now that its call has ended. */
  addCost(charge: LimitCharge, outcome: Outcome, standing: number): void {
    const used = usedOf(charge, outcome);
    this.lapsesAtMs = outcome.lapsesAtMs || this.lapsesAtMs;
    if (this.isFixed) {
      this.highest = Math.max(this.highest, used - charge.cost + standing);
      return;
    }
    this.highest = this.crossed.size > 0 ? Math.max(this.highest, used) : used;
    for (const share of sharesCrossedBy(charge, outcome)) this.crossed.add(share);
    this.hasGivenBack ||= standing < charge.cost;
  }

  /** The shares that would fire if `standing` units stood, and had not fired before. */
  sharesAt(standing: number): number[] {
    const { limit, policy } = this.charge;
    return policy.thresholds.filter(
      (share) =>
        (share === 1 && this.refusedUntilMs > 0) ||
        (share <= standing / limit && (this.isFixed || this.crossed.has(share))),
    );
  }
}
