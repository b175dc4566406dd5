import type { Outcome } from '../../core/store.js';
import { Timers } from '../../core/timers.js';
import { type LimitCharge, type LimitOutcome, type Lot, takesPlace } from '../charges/charge.js';
import { Decision, usedOf } from '../charges/decision.js';
import type { LastKnown } from '../shared/last-known.js';
import type { LocalBudget } from '../shared/local-budget.js';
import type { LocalBudgets } from '../shared/local-budgets.js';
import type { SharedStore } from '../shared/shared-store.js';
import { Stock } from './stock.js';

/** With the sweep, what is unused is on its way back within a second. */
const LOT_LIFE_MS = 850;
/** The life of units that were kept from a refund. */
const KEPT_LOT_LIFE_MS = 250;
const SWEEP_INTERVAL_MS = 50;
/** A client is busy once it has made so many requests in a second. */
const BUSY_REQUESTS = 5;
/** A process takes at most this share of what a budget has left. */
const SHARE_OF_REMAINING = 0.1;

/**
 * Admits requests on units that this process has already recorded in the store, and so makes no call for them.
 * It takes those units ahead for a policy with `prefetch`, and keeps them from refunds during a flood.
 */
export class Prefetcher {
  /** The budgets that have a stock. */
  private readonly stocked = new Set<LocalBudget>();
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  /** `refund` gives units back to the store, and never rejects. */
  constructor(
    private readonly shared: SharedStore,
    private readonly budgets: LocalBudgets,
    private readonly lastKnown: LastKnown,
    private readonly clock: (() => number) | undefined,
    private readonly refund: (refunds: readonly LimitCharge[]) => Promise<void>,
  ) {}

  /** Pays each charge from its stock if it can, and asks the store for the others. It is all or nothing. */
  consume(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    let isConcerned = this.stocked.size > 0;
    for (let i = 0; i < charges.length; i++) isConcerned ||= charges[i].policy.prefetch > 0;
    if (!isConcerned) return this.shared.decide('consume', charges);

    const [clockMs, realMs] = [this.clock?.() ?? 0, performance.now()];
    let takes: Promise<void>[] | undefined;
    const stocks = charges.map((charge) => {
      const stock = charge.policy.prefetch > 0 ? this.stockOf(charge) : this.budgets.find(charge)?.stock;
      stock?.noteUse(charge.cost, clockMs, realMs);
      if (stock?.taking && !stock.lotFor(charge.cost, clockMs, realMs)) (takes ??= []).push(stock.taking);
      return stock;
    });
    if (!takes) return this.pay(charges, stocks, clockMs, realMs);
    // The store would count the units in flight against this request, so it waits for them, once.
    const sinceMs = this.shared.timeoutClockMs;
    return Promise.all(takes).then(() =>
      this.pay(charges, stocks, this.clock?.() ?? 0, performance.now(), sinceMs),
    );
  }

  /**
   * In a flood that a late stage refuses, each request would cost the store a charge for the early stage, and its
   * refund. So this keeps a decision's units for the client's next request. Returns false if they must be refunded.
   */
  keepUnits(decision: Decision): boolean {
    // A place would shut out other work meanwhile.
    if (this.isClosed || decision.degraded || decision.charges.some(takesPlace)) return false;
    const askedAtMs = performance.now() - Math.max(0, this.lastKnown.now() - decision.nowMs);
    for (const line of decision.receipt?.lines ?? []) {
      const { lot }: LimitOutcome = decision.outcomes[decision.charges.indexOf(line.charge)];
      for (const refund of line.takeAll()) {
        const kept = lot ?? lotOf(refund, decision.nowMs, askedAtMs, KEPT_LOT_LIFE_MS);
        this.stockOf(line.charge).add(kept, refund.cost);
      }
    }
    return true;
  }

  /** Runs `work` while these budgets have no units here, so that it finds or changes their true counts. */
  withoutStock<T>(
    charges: readonly LimitCharge[],
    work: (sinceMs?: number) => T | Promise<T>,
  ): T | Promise<T> {
    const stocks =
      this.stocked.size > 0 ? charges.flatMap((each) => this.budgets.find(each)?.stock ?? []) : [];
    if (stocks.length === 0) return work();
    const sinceMs = this.shared.timeoutClockMs;
    for (const stock of stocks) stock.pauses++;
    return this.shared
      .waitFor(Promise.all(stocks.map((stock) => this.returnAll(stock))))
      .then(() => work(sinceMs))
      .finally(() => stocks.forEach((stock) => stock.pauses--));
  }

  /** An outcome of the store's, with this process's unused units counted as unspent. */
  realUse(charge: LimitCharge, outcome: Outcome): Outcome {
    const units = this.budgets.find(charge)?.stock?.units;
    return units ? withUse(charge, outcome, usedOf(charge, outcome) - units, outcome.lapsesAtMs) : outcome;
  }

  /** Gives back all that is unused. */
  async flush(): Promise<void> {
    await Promise.all([...this.stocked].map(({ stock }) => this.returnAll(stock!)));
  }

  /** Takes nothing more. */
  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private pay(
    charges: readonly LimitCharge[],
    stocks: readonly (Stock | undefined)[],
    clockMs: number,
    realMs: number,
    sinceMs?: number,
  ): Decision | Promise<Decision> {
    const nowMs = this.lastKnown.now();
    const paid = charges.map(
      (charge, i) => stocks[i] && this.payFrom(stocks[i], charge, nowMs, clockMs, realMs),
    );
    if (!paid.includes(undefined)) {
      this.restock(charges, stocks);
      return new Decision(charges, { nowMs, outcomes: paid as LimitOutcome[] }, 'store');
    }
    const rest = charges.filter((_, i) => !paid[i]);
    paid.forEach((outcome, i) => outcome && (stocks[i]!.unitsAway += charges[i].cost));
    const complete = (asked: Decision): Decision => {
      const outcomes = charges.map((charge, i) => {
        const outcome = paid[i];
        if (!outcome) return asked.outcomes[rest.indexOf(charge)];
        stocks[i]!.unitsAway -= charge.cost;
        if (asked.allowed) return outcome;
        stocks[i]!.add(outcome.lot!, charge.cost);
        return withUse(charge, outcome, outcome.used! - charge.cost, 0);
      });
      if (asked.allowed) this.restock(charges, stocks);
      if (rest.length === charges.length) return asked;
      return new Decision(charges, { nowMs: asked.nowMs, outcomes }, asked.authority);
    };
    const asked = this.shared.decide('consume', rest, sinceMs);
    if (asked instanceof Decision) return complete(asked);
    const decision = asked.then(complete);
    paid.forEach((outcome, i) => outcome && stocks[i]!.lendUntil(decision));
    return decision;
  }

  /** Takes a cost out of a stock. If it cannot, the stock goes back first, so that the store decides on real use. */
  private payFrom(
    stock: Stock,
    charge: LimitCharge,
    nowMs: number,
    clockMs: number,
    realMs: number,
  ): LimitOutcome | undefined {
    const lot =
      charge.cost > 0 && stock.pauses === 0 ? stock.lotFor(charge.cost, clockMs, realMs) : undefined;
    // The known count includes the stock. It shows a block or a lower maximum as soon as this process knows of one.
    const known = lot && this.lastKnown.outcomeOf(charge, nowMs);
    const isBlocked = known?.remaining === 0 && this.lastKnown.memory.blockedUntilMs(charge) > nowMs;
    if (!known || isBlocked || known.used! > charge.limit)
      return void this.giveBack(stock, Infinity, Infinity);
    stock.add(lot, -charge.cost);
    return withUse(charge, known, Math.max(known.used! - stock.units, charge.cost), lot.lapsesAtMs, lot);
  }

  /** Starts to take more for each busy client whose stock is half empty. */
  private restock(charges: readonly LimitCharge[], stocks: readonly (Stock | undefined)[]): void {
    for (let i = 0; i < charges.length; i++) {
      const [stock, { policy, cost }] = [stocks[i], charges[i]];
      if (!stock || stock.taking || cost === 0 || stock.recentUse < BUSY_REQUESTS * cost) continue;
      if (2 * stock.units < Math.min(policy.prefetch, stock.recentUse))
        stock.taking = this.take(stock, charges[i]);
    }
  }

  private async take(stock: Stock, charge: LimitCharge): Promise<void> {
    // Checks that were waiting for the last lot and found it too small ask the store first.
    await Promise.resolve();
    const left = this.lastKnown.outcomeOf(charge).remaining - this.lastKnown.costInFlightOn(charge);
    const room = Math.min(
      charge.policy.prefetch - stock.unitsAway,
      stock.recentUse,
      left * SHARE_OF_REMAINING,
    );
    const cost = Math.floor(room) - stock.units;
    if (cost >= 2 * charge.cost && !this.isClosed && !this.shared.outage && stock.pauses === 0) {
      // A bucket's refund goes by the maximum, which an override or a new plan may have changed.
      stock.charge = { ...stock.charge, limit: charge.limit };
      const askedAtMs = performance.now();
      const result = await this.shared.takeAhead({ ...charge, cost, blockMs: 0, shadow: false });
      const { lapsesAtMs = 0 } = result?.outcomes[0] ?? {};
      if (lapsesAtMs > 0)
        stock.add(lotOf({ ...charge, lapsesAtMs }, result!.nowMs, askedAtMs, LOT_LIFE_MS), cost);
    }
    stock.taking = undefined;
  }

  private async returnAll(stock: Stock): Promise<void> {
    await Promise.allSettled([stock.taking, ...stock.borrowers]);
    await this.giveBack(stock, Infinity, Infinity);
  }

  /** Gives back the lots that cannot be used at these times. */
  private giveBack(stock: Stock, clockMs: number, realMs: number): Promise<unknown> | undefined {
    const before = stock.units;
    const refunds = before > 0 ? stock.removeUnusable(clockMs, realMs) : [];
    if (refunds.length === 0) return undefined;
    const units = before - stock.units;
    stock.unitsAway += units;
    return Promise.all(refunds.map((refund) => this.refund([refund]))).then(() => (stock.unitsAway -= units));
  }

  private stockOf(charge: LimitCharge): Stock {
    const budget = this.budgets.findOrAdd(charge);
    if (budget.stock) return budget.stock;
    this.stocked.add(budget);
    this.scheduleSweep();
    return (budget.stock = new Stock({ ...charge, client: budget.client, key: undefined }));
  }

  private scheduleSweep(): void {
    if (this.isClosed) return;
    this.timer ??= this.timers.after(SWEEP_INTERVAL_MS, () => {
      const [clockMs, realMs] = [this.clock?.() ?? 0, performance.now()];
      for (const budget of this.stocked) {
        void this.giveBack(budget.stock!, clockMs, realMs);
        if (!budget.stock!.isIdle(realMs)) continue;
        this.stocked.delete(budget);
        this.budgets.change(budget, () => (budget.stock = undefined));
      }
      this.timer = undefined;
      if (this.stocked.size > 0) this.scheduleSweep();
    });
  }
}

/**
 * An empty lot for units that the store recorded at its `storeMs`, which was no earlier than `askedAtMs` by
 * `performance.now()`. A window's units can be used only in that window. A bucket has none.
 */
function lotOf(
  { strategy, lapsesAtMs }: LimitCharge,
  storeMs: number,
  askedAtMs: number,
  lifeMs: number,
): Lot {
  const usableMs = strategy === 'tokenBucket' ? lifeMs : Math.min(lifeMs, lapsesAtMs - storeMs);
  // The store's time is rounded down, so its window may end up to a millisecond sooner than it seems.
  return {
    units: 0,
    lapsesAtMs,
    usableUntilMs: storeMs + usableMs,
    usableUntilRealMs: askedAtMs + usableMs - 1,
  };
}

/** The outcome of a charge that fits, with `used` units counted. `lot` is where its cost came from. */
function withUse(
  { limit }: LimitCharge,
  { risesAtMs }: Outcome,
  used: number,
  lapsesAtMs: number,
  lot?: Lot,
): LimitOutcome {
  return { fits: true, remaining: Math.max(0, limit - used), risesAtMs, retryAtMs: 0, lapsesAtMs, used, lot };
}
