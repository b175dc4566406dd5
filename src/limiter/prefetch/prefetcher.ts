import type { Outcome } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import { Timers } from '../../core/timers.js';
import type { LimitCharge, LimitOutcome, Lot } from '../charges/charge.js';
import { Decision, usedOf } from '../charges/decision.js';
import type { LastKnown } from '../shared/last-known.js';
import type { LocalBudget } from '../shared/local-budget.js';
import type { LocalBudgets } from '../shared/local-budgets.js';
import type { SharedStore } from '../shared/shared-store.js';
import { lotOf, Stock } from './stock.js';

/**
 * How long prefetched units may be used. With `SWEEP_INTERVAL_MS` added, unused ones are refunded within a
 * second.
 */
const LOT_LIFE_MS = 850;
/** How long the units that `keepUnits` holds back from a refund may be used. */
const KEPT_LOT_LIFE_MS = 250;
const SWEEP_INTERVAL_MS = 50;
/** Units are prefetched only for a client that has made at least this many requests in a second. */
const BUSY_REQUESTS = 5;
/** A process prefetches at most this share of a budget's remaining units, to leave room for other processes. */
const SHARE_OF_REMAINING = 0.1;

/**
 * Admits requests with no store call, by using units that this process has already spent in the store. It gets
 * them in two ways: it takes them in advance for a policy with `prefetch`, and it holds back refunds in
 * `keepUnits`.
 */
export class Prefetcher {
  /** The budgets that have a `Stock` of prefetched units, which the sweep visits. */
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

  /**
   * Pays each charge from prefetched units if it can, and asks the store for the rest. If the store refuses,
   * nothing is spent.
   */
  consume(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    let isConcerned = this.stocked.size > 0;
    for (let i = 0; i < charges.length; i++) isConcerned ||= charges[i].policy.prefetch > 0;
    if (!isConcerned) return this.shared.decide('consume', charges);

    const clockMs = this.clock?.() ?? 0;
    const realMs = performance.now();
    const stocks = new Array<Stock | undefined>(charges.length);
    let takes: Promise<void>[] | undefined;
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i];
      const stock = charge.policy.prefetch > 0 ? this.stockOf(charge) : this.budgets.find(charge)?.stock;
      stock?.noteUse(charge.cost, clockMs, realMs);
      if (stock?.taking && !stock.lotFor(charge.cost, clockMs, realMs)) (takes ??= []).push(stock.taking);
      stocks[i] = stock;
    }
    return takes ? this.payAfter(takes, charges, stocks) : this.pay(charges, stocks, clockMs, realMs);
  }

  /**
   * Keeps a decision's units for the client's next request, instead of refunding them. When a later stage keeps
   * refusing a flood, that saves a charge and a refund in the store for each request. Returns false if the
   * caller must refund the units after all.
   */
  keepUnits(decision: Decision): boolean {
    // Never keep a concurrency place, since other work could use it, or units that the store has not recorded.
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

  /**
   * Refunds the prefetched units of these budgets, and runs `work` while prefetching is paused for them. A
   * peek, reset or block then acts on the true count.
   */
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

  /** Returns the store's outcome with this process's unused prefetched units subtracted from the usage. */
  realUse(charge: LimitCharge, outcome: Outcome): Outcome {
    const units = this.budgets.find(charge)?.stock?.units;
    return units ? withUse(charge, outcome, usedOf(charge, outcome) - units, outcome.lapsesAtMs) : outcome;
  }

  /** Refunds all unused prefetched units to the store. */
  async flush(): Promise<void> {
    await Promise.all([...this.stocked].map(({ stock }) => this.returnAll(stock!)));
  }

  /** Stops prefetching, and stops the sweep. `flush` refunds the units that are still held. */
  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  /**
   * Waits for the prefetches in flight, and then pays. Asking the store now could get the request refused, because
   * the store would count the prefetched units as spent.
   */
  private async payAfter(
    takes: readonly Promise<void>[],
    charges: readonly LimitCharge[],
    stocks: readonly (Stock | undefined)[],
  ): Promise<Decision> {
    const sinceMs = this.shared.timeoutClockMs;
    await Promise.all(takes);
    return this.pay(charges, stocks, this.clock?.() ?? 0, performance.now(), sinceMs);
  }

  private pay(
    charges: readonly LimitCharge[],
    stocks: readonly (Stock | undefined)[],
    clockMs: number,
    realMs: number,
    sinceMs?: number,
  ): Decision | Promise<Decision> {
    const nowMs = this.lastKnown.now();
    const paid = new Array<LimitOutcome | undefined>(charges.length);
    let isAllPaid = true;
    for (let i = 0; i < charges.length; i++) {
      const stock = stocks[i];
      paid[i] = stock && this.payFrom(stock, charges[i], nowMs, clockMs, realMs);
      isAllPaid &&= paid[i] !== undefined;
    }
    if (!isAllPaid) return this.askForRest(charges, stocks, paid, sinceMs);
    this.restock(charges, stocks);
    return new Decision(charges, { nowMs, outcomes: paid as LimitOutcome[] }, 'store');
  }

  /** Asks the store about the charges that are not `paid`. If it refuses, the paid units return to their stocks. */
  private askForRest(
    charges: readonly LimitCharge[],
    stocks: readonly (Stock | undefined)[],
    paid: readonly (LimitOutcome | undefined)[],
    sinceMs?: number,
  ): Decision | Promise<Decision> {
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
    const returns = stocks.flatMap((stock, i) => (!paid[i] && stock?.returning) || []);
    const asked = this.askAfter(returns, rest, sinceMs);
    if (asked instanceof Decision) return complete(asked);
    const decision = asked.then(complete);
    paid.forEach((outcome, i) => outcome && stocks[i]!.lendUntil(decision));
    return decision;
  }

  /** Asks the store once these units are back. A check that overtook their refund would be charged for them. */
  private askAfter(
    returns: readonly Promise<void>[],
    charges: readonly LimitCharge[],
    sinceMs?: number,
  ): Decision | Promise<Decision> {
    const { shared } = this;
    if (returns.length === 0) return shared.decide('consume', charges, sinceMs);
    sinceMs ??= shared.timeoutClockMs;
    return shared
      .waitFor(Promise.all(returns), sinceMs)
      .then(() => shared.decide('consume', charges, sinceMs));
  }

  /**
   * Pays a charge from prefetched units, and returns its outcome. If it cannot, it refunds all the stock and
   * returns undefined, so that the store decides on the true usage.
   */
  private payFrom(
    stock: Stock,
    charge: LimitCharge,
    nowMs: number,
    clockMs: number,
    realMs: number,
  ): LimitOutcome | undefined {
    const lot =
      charge.cost > 0 && stock.pauses === 0 ? stock.lotFor(charge.cost, clockMs, realMs) : undefined;
    // Check the last known count, which includes the stock, in case the client has been blocked or its maximum
    // lowered.
    const known = lot && this.lastKnown.outcomeOf(charge, nowMs);
    const isBlocked = known?.remaining === 0 && this.lastKnown.memory.blockedUntilMs(charge) > nowMs;
    if (!known || isBlocked || known.used! > charge.limit)
      return void this.giveBack(stock, Infinity, Infinity);
    stock.add(lot, -charge.cost);
    return withUse(charge, known, Math.max(known.used! - stock.units, charge.cost), lot.lapsesAtMs, lot);
  }

  /** Starts another prefetch for each busy client whose stock is less than half of what it needs. */
  private restock(charges: readonly LimitCharge[], stocks: readonly (Stock | undefined)[]): void {
    for (let i = 0; i < charges.length; i++) {
      const stock = stocks[i];
      const { policy, cost } = charges[i];
      if (!stock || stock.taking || cost === 0 || stock.recentUse < BUSY_REQUESTS * cost) continue;
      if (2 * stock.units < Math.min(policy.prefetch, stock.recentUse))
        stock.taking = this.take(stock, charges[i]);
    }
  }

  private async take(stock: Stock, charge: LimitCharge): Promise<void> {
    // Yield first, so that checks which waited for the previous prefetch and could not use it reach the store
    // before this one.
    await Promise.resolve();
    const left = this.lastKnown.outcomeOf(charge).remaining - this.lastKnown.costInFlightOn(charge);
    const room = Math.min(
      charge.policy.prefetch - stock.unitsAway,
      stock.recentUse,
      left * SHARE_OF_REMAINING,
    );
    const cost = Math.floor(room) - stock.units;
    if (cost >= 2 * charge.cost && !this.isClosed && !this.shared.outage && stock.pauses === 0) {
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
    this.giveBack(stock, Infinity, Infinity);
    await stock.returning;
  }

  /** Refunds the lots that have expired by these times. Pass `Infinity` for both to refund all of them. */
  private giveBack(stock: Stock, clockMs: number, realMs: number): void {
    const refunds = stock.units > 0 ? stock.removeUnusable(clockMs, realMs) : [];
    for (const refund of refunds) stock.noteReturn(refund.cost, this.refund([refund]));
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
        this.giveBack(budget.stock!, clockMs, realMs);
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
 * Builds the outcome of an admitted charge, with `used` as the usage. `lot` is the prefetched lot that paid its
 * cost.
 */
function withUse(
  { limit }: LimitCharge,
  { risesAtMs }: Outcome,
  used: number,
  lapsesAtMs: number,
  lot?: Lot,
): LimitOutcome {
  return { fits: true, remaining: Math.max(0, limit - used), risesAtMs, retryAtMs: 0, lapsesAtMs, used, lot };
}
