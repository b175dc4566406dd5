import { ownCopy } from '../../core/own-copy.js';
import type { LimitCharge } from '../charge.js';

/** Past this many, a further cost joins the last, and counts for as long as the later of the two. */
const MAX_ENTRIES = 64;

/** A cost that the store has to be told of. */
export interface DebtEntry {
  cost: number;
  lapsesAtMs: number;
  readonly leaseId: number | undefined;
  /** It was sent and not answered, so the store may have it already. */
  isDoubtful: boolean;
}

/** What this process has done to one budget without the shared store. */
export class Debt {
  readonly charge: LimitCharge;
  spent: DebtEntry[] = [];
  refunds: DebtEntry[] = [];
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

  spend({ cost, lapsesAtMs, leaseId }: LimitCharge, isDoubtful: boolean): DebtEntry {
    return add(this.spent, { cost, lapsesAtMs, leaseId, isDoubtful });
  }

  refund({ cost, lapsesAtMs, leaseId }: LimitCharge): void {
    if (this.refunds.length < MAX_ENTRIES || leaseId)
      this.refunds.push({ cost, lapsesAtMs, leaseId, isDoubtful: false });
  }

  /** Takes a refund out of what has not been paid yet, and returns the part of its cost that was not there. */
  cancel({ cost, lapsesAtMs, leaseId }: LimitCharge): number {
    for (const entry of this.spent) {
      if (leaseId ? entry.leaseId !== leaseId : entry.lapsesAtMs !== lapsesAtMs) continue;
      const cancelled = Math.min(cost, entry.cost);
      entry.cost -= cancelled;
      cost -= cancelled;
    }
    return cost;
  }

  /** A place counts for as long as it is held, and the rest until it lapses. */
  dropLapsed(nowMs: number): void {
    this.spent = this.spent.filter(
      ({ cost, lapsesAtMs, leaseId }) => cost > 0 && (leaseId || nowMs < lapsesAtMs),
    );
    this.refunds = this.refunds.filter(({ lapsesAtMs }) => nowMs < lapsesAtMs);
    if (this.blockedUntilMs <= nowMs) this.blockedUntilMs = 0;
  }
}

function add(entries: DebtEntry[], entry: DebtEntry): DebtEntry {
  const last = entries.at(-1);
  const canJoin = last && !entry.leaseId && !last.isDoubtful && !entry.isDoubtful;
  if (canJoin && (last.lapsesAtMs === entry.lapsesAtMs || entries.length >= MAX_ENTRIES)) {
    last.cost += entry.cost;
    last.lapsesAtMs = Math.max(last.lapsesAtMs, entry.lapsesAtMs);
    return last;
  }
  entries.push(entry);
  return entry;
}

/**
 * How much of these entries to add to the store, given what counts here and there. A doubtful cost is added
 * only as far as the store's count falls short without it, so nothing is counted twice.
 */
export function unitsToAdd(entries: readonly DebtEntry[], usedHere: number, usedThere: number): number {
  const total = (isDoubtful: boolean): number =>
    entries.reduce((sum, entry) => sum + (entry.isDoubtful === isDoubtful ? entry.cost : 0), 0);
  const certain = total(false);
  const missing = Math.min(total(true), Math.max(0, usedHere - usedThere - certain));
  return Math.min(certain + missing, usedHere);
}
