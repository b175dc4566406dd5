import type { Outcome } from '../../core/store.js';
import type { LimitCharge, LimitOutcome } from './charge.js';

/** What one limit has been paid for a call. */
export class ReceiptLine {
  isSettled = false;
  /** Everything has been given back, and so must be whatever is added later. */
  isRefunded = false;
  /** The refund for each payment: the estimate, and what `settle` added to it. */
  private payments: LimitCharge[] = [];

  constructor(readonly charge: LimitCharge) {}

  get cost(): number {
    return this.payments.reduce((sum, { cost }) => sum + cost, 0);
  }

  add(cost: number, { lapsesAtMs, operation }: LimitOutcome): void {
    if (lapsesAtMs > 0) this.payments.push({ ...this.charge, cost, lapsesAtMs, operation });
  }

  /** The refunds for everything. Each is handed out once. */
  takeAll(): LimitCharge[] {
    this.isRefunded = true;
    return this.payments.splice(0);
  }

  /** The refund that leaves only `cost` of the estimate paid. */
  takeAllBut(cost: number): LimitCharge {
    const [estimate] = this.payments;
    this.payments = cost > 0 ? [{ ...estimate, cost }] : [];
    return { ...estimate, cost: estimate.cost - cost };
  }
}

/** What an admitted call has spent, so that it is refunded or settled once at most. */
export class Receipt {
  /** A shadow limit that did not fit was not charged, and has no line. */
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
