import type { Outcome } from '../../core/store.js';
import type { LimitCharge, LimitOutcome } from './charge.js';

/** Records what one call has spent under one limit, so that it can be refunded or settled. */
export class ReceiptLine {
  isSettled = false;
  /** Set by `takeAll`. If a `settle` that was still in flight adds a cost afterwards, that must be refunded too. */
  isRefunded = false;
  /**
   * For each cost that was spent, the charge that would refund it: first the estimate, then any extra from
   * `settle`.
   */
  private payments: LimitCharge[] = [];

  constructor(readonly charge: LimitCharge) {}

  get cost(): number {
    return this.payments.reduce((sum, { cost }) => sum + cost, 0);
  }

  add(cost: number, { lapsesAtMs, operation }: LimitOutcome): void {
    if (lapsesAtMs > 0) this.payments.push({ ...this.charge, cost, lapsesAtMs, operation });
  }

  /**
   * Marks the line as refunded, and returns the refunds for all that it has spent. A second call returns none
   * of them again.
   */
  takeAll(): LimitCharge[] {
    this.isRefunded = true;
    return this.payments.splice(0);
  }

  /** Lowers the recorded estimate to `cost`, and returns the refund for the difference. */
  takeAllBut(cost: number): LimitCharge {
    const [estimate] = this.payments;
    this.payments = cost > 0 ? [{ ...estimate, cost }] : [];
    return { ...estimate, cost: estimate.cost - cost };
  }
}

/** What an admitted call has spent, so that it is refunded or settled once at most. */
export class Receipt {
  /**
   * One line for each limit that was charged. A shadow limit whose cost did not fit was not charged, and has no
   * line.
   */
  readonly lines: ReceiptLine[] = [];

  constructor(charges: readonly LimitCharge[], outcomes: readonly Outcome[]) {
    charges.forEach((charge, index) => {
      if (!outcomes[index].fits) return;
      const line = new ReceiptLine(charge);
      line.add(charge.cost, outcomes[index]);
      this.lines.push(line);
    });
  }
}
