import { Timers } from '../core/timers.js';
import { budgetKey, isSameBudget, type LimitCharge, takesPlace } from './charge.js';
import type { Decision } from './decision.js';

/** The longest that a refund is put off, and that a charge can be older than the request that it pays for. */
const MAX_AGE_MS = 250;

interface Spare {
  readonly decision: Decision;
  readonly timer: NodeJS.Timeout;
}

/**
 * In a flood that a late stage refuses, each request would cost the store a charge for the early stage, and
 * its refund. So the refund is put off for a moment, and the client's next request takes the charge over.
 */
export class SpareCharges {
  private readonly byBudget = new Map<string, Spare>();
  private readonly timers = new Timers();

  constructor(
    private readonly refund: (decision: Decision) => void,
    private readonly now: () => number,
  ) {}

  get isEmpty(): boolean {
    return this.byBudget.size === 0;
  }

  keep(decision: Decision): void {
    const { charges } = decision;
    // A place would shut out other work meanwhile.
    if (decision.degraded || charges.some(takesPlace)) return this.refund(decision);
    this.refundOn(charges);
    const spare = { decision, timer: this.timers.after(MAX_AGE_MS, () => this.refundOn(charges)) };
    for (const charge of charges) this.byBudget.set(budgetKey(charge), spare);
  }

  /** A decision that has just paid for exactly these charges. */
  take(charges: readonly LimitCharge[]): Decision | undefined {
    const spare = this.byBudget.get(budgetKey(charges[0]));
    if (!spare || !this.paysFor(spare.decision, charges)) return undefined;
    this.remove(spare);
    return spare.decision;
  }

  /** Anything else that touches these budgets must find them refunded. */
  refundOn(charges: readonly LimitCharge[]): void {
    for (const charge of charges) this.giveBack(this.byBudget.get(budgetKey(charge)));
  }

  refundAll(): void {
    for (const spare of this.byBudget.values()) this.giveBack(spare);
  }

  private giveBack(spare: Spare | undefined): void {
    if (!spare) return;
    this.remove(spare);
    this.refund(spare.decision);
  }

  private remove({ decision, timer }: Spare): void {
    clearTimeout(timer);
    for (const charge of decision.charges) this.byBudget.delete(budgetKey(charge));
  }

  private paysFor({ charges: paid, outcomes, nowMs }: Decision, charges: readonly LimitCharge[]): boolean {
    const isAlike = (a: LimitCharge, b: LimitCharge): boolean =>
      isSameBudget(a, b) && a.policy === b.policy && a.limit === b.limit && a.cost === b.cost;
    return (
      paid.length === charges.length &&
      this.now() - nowMs < MAX_AGE_MS &&
      charges.every((charge, i) => isAlike(charge, paid[i]) && this.now() < outcomes[i].lapsesAtMs)
    );
  }
}
