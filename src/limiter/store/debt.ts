import { ownCopy } from '../../core/own-copy.js';
import type { LimitCharge } from '../charge.js';

/** Past this many, a further cost joins the last, and counts for as long as the later of the two. */
const MAX_ENTRIES = 64;

/** A cost to spend or give back. */
export type Amount = Pick<LimitCharge, 'cost' | 'lapsesAtMs' | 'leaseId'>;

/** A cost that was admitted here. */
export interface DebtEntry {
  cost: number;
  /** The part of it that has been given back since. */
  refunded: number;
  lapsesAtMs: number;
  readonly leaseId: number | undefined;
  /** `doubtful` was sent and not answered, so the store may have it. One that a payment has taken is `added` or `found`. */
  state: 'owed' | 'doubtful' | 'added' | 'found';
}

/** What this process has done to one budget without the shared store. */
export class Debt {
  readonly charge: LimitCharge;
  spent: DebtEntry[] = [];
  refunds: Amount[] = [];
  /** The end of a block that began here. */
  blockedUntilMs = 0;
  /** The attempt in flight to pay it. */
  paying: Promise<void> | undefined;

  constructor(charge: LimitCharge) {
    const key = typeof charge.key === 'string' ? ownCopy(charge.key) : charge.key;
    this.charge = { ...charge, client: ownCopy(charge.client), key };
  }

  get isEmpty(): boolean {
    return this.spent.length + this.refunds.length === 0 && this.blockedUntilMs === 0;
  }

  get hasDoubts(): boolean {
    return this.spent.some(({ state }) => state === 'doubtful');
  }

  spend({ cost, lapsesAtMs, leaseId }: Amount, state: 'owed' | 'doubtful'): DebtEntry {
    const last = this.spent.at(-1);
    const canJoin = !leaseId && state === 'owed' && last?.state === 'owed';
    if (canJoin && (last.lapsesAtMs === lapsesAtMs || this.spent.length >= MAX_ENTRIES)) {
      last.cost += cost;
      last.lapsesAtMs = Math.max(last.lapsesAtMs, lapsesAtMs);
      return last;
    }
    const entry = { cost, refunded: 0, lapsesAtMs, leaseId, state };
    this.spent.push(entry);
    return entry;
  }

  refund({ cost, lapsesAtMs, leaseId }: Amount): void {
    const last = this.refunds.at(-1);
    const earlier = !leaseId && last?.lapsesAtMs === lapsesAtMs ? this.refunds.pop()!.cost : 0;
    this.refunds.push({ cost: earlier + cost, lapsesAtMs, leaseId });
  }

  /** Takes a refund out of what has not been paid yet, and returns the part of its cost that was not there. */
  cancel({ cost, lapsesAtMs, leaseId }: Amount): number {
    for (const entry of this.spent) {
      if (leaseId ? entry.leaseId !== leaseId : entry.lapsesAtMs !== lapsesAtMs) continue;
      const cancelled = Math.min(cost, entry.cost - entry.refunded);
      entry.refunded += cancelled;
      cost -= cancelled;
    }
    return cost;
  }

  /** A place counts for as long as it is held, and the rest until it lapses. */
  dropLapsed(nowMs: number): void {
    this.spent = this.spent.filter(
      ({ cost, refunded, lapsesAtMs, leaseId, state }) =>
        (cost > refunded || state === 'doubtful') && (leaseId || nowMs < lapsesAtMs),
    );
    this.refunds = this.refunds.filter(({ lapsesAtMs }) => nowMs < lapsesAtMs);
    if (this.blockedUntilMs <= nowMs) this.blockedUntilMs = 0;
  }

  /**
   * Takes all that was spent, as one cost to add to the store, or to refund if it is negative. A doubtful cost
   * is added only as far as the store's count falls short without it, so nothing is counted twice.
   */
  takeSpent(usedHere: number, usedThere: number): Amount {
    const entries = this.spent.splice(0);
    const doubtful = entries.filter(({ state }) => state === 'doubtful');
    const inDoubt = sum(doubtful, 'cost');
    const certain = sum(entries, 'cost') - inDoubt;
    const refunded = sum(entries, 'refunded');
    const missing = Math.min(inDoubt, Math.max(0, usedHere + refunded - certain - usedThere));
    for (const entry of doubtful) entry.state = missing === inDoubt ? 'added' : 'found';
    return {
      cost: Math.min(certain + missing - refunded, usedHere),
      lapsesAtMs: entries.reduce((latest, { lapsesAtMs }) => Math.max(latest, lapsesAtMs), 0),
    };
  }
}

function sum(entries: readonly DebtEntry[], field: 'cost' | 'refunded'): number {
  return entries.reduce((total, entry) => total + entry[field], 0);
}
