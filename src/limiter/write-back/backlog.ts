import type { Outcome, StoreResult } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';
import type { LimitCharge, LimitOutcome, Operation } from '../charges/charge.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { LastKnown } from '../shared/last-known.js';
import type { LocalBudget } from '../shared/local-budget.js';
import type { LocalBudgets } from '../shared/local-budgets.js';
import type { Failure } from '../shared/reply.js';

const OVERFLOW_REPORT_INTERVAL_MS = 10_000;
/** Carries a cost that found no room in the backlog. Its `lapsesAtMs` of 0 tells a refund that the store lacks it. */
const DROPPED: Operation = { cost: 0, lapsesAtMs: 0, next: undefined, attempt: { deadlineMs: 0 } };

/**
 * Turns what the store missed into pending operations. When a command's fate is unknown, it takes the side that
 * counts more: a cost is added again, and a refund is not repeated. A late answer then corrects that.
 */
export class Backlog {
  private readonly dropped = { changes: 0, units: 0 };
  private lastReport = { changes: 0, atMs: -Infinity };
  private isClosed = false;

  /** `onAdd` is called before an operation is added to a charge's budget. */
  constructor(
    readonly budgets: LocalBudgets,
    readonly lastKnown: LastKnown,
    private readonly events: LimiterEvents,
    private readonly maxKeys: number,
    /** Whether the store has the command `spend`. */
    readonly canSpend: boolean,
    private readonly onAdd: (charge: LimitCharge) => void,
  ) {}

  /** Keeps what was spent here in place of a command that failed. Returns the outcomes, with their operations. */
  keep(charges: readonly LimitCharge[], outcomes: readonly Outcome[], failure?: Failure): LimitOutcome[] {
    failure?.onLateAnswer((result) => result && this.undo(charges, result));
    return charges.map((charge, i) => {
      const { lapsesAtMs } = outcomes[i];
      const isPlaceInDoubt = charge.leaseId !== undefined && failure?.isUnknown;
      if (lapsesAtMs === 0 && !isPlaceInDoubt) return outcomes[i];
      const operation = this.add(charge, (budget) => budget.spend({ ...charge, lapsesAtMs })) ?? DROPPED;
      if (isPlaceInDoubt && operation !== DROPPED)
        this.doubtPlace(charge, operation, failure, lapsesAtMs > 0);
      return { ...outcomes[i], operation };
    });
  }

  /** Reverses a command that the store applied, although it was given up for lost. */
  undo(charges: readonly LimitCharge[], { outcomes }: StoreResult): void {
    charges.forEach((charge, i) => {
      // Only a refund has no outcome.
      if (!outcomes[i]) return void (charge.leaseId ?? this.add(charge, (budget) => budget.spend(charge)));
      const { lapsesAtMs } = outcomes[i];
      // The store takes a place only once, however often it is told.
      if (lapsesAtMs === 0 || (charge.leaseId && this.holds(charge))) return;
      // Without `spend` a bucket takes only what fits, so this cost may be standing in for one that did not.
      if (this.canSpend || !TRAITS[charge.strategy].refills) this.addRefund({ ...charge, lapsesAtMs });
    });
  }

  /** Keeps the refunds that concern pending units, or `all`. Returns the others, as the store must be sent them. */
  takeRefunds(refunds: readonly LimitCharge[], all: boolean): LimitCharge[] {
    return refunds.flatMap((made) => {
      const { operation, strategy } = made;
      if (operation?.lapsesAtMs === 0 && !made.leaseId) return [];
      // A bucket's operation joins many costs, each of which has refilled at its own time.
      const refund =
        operation && !TRAITS[strategy].refills ? { ...made, lapsesAtMs: operation.lapsesAtMs } : made;
      if (!all && !this.budgets.find(refund)?.isChanging(refund)) return refund;
      this.addRefund(refund);
      return [];
    });
  }

  /** Keeps the refunds of a command that failed. One that may have arrived waits to be sure, unless it names a place. */
  keepRefunds(refunds: readonly LimitCharge[], failure: Failure): void {
    for (const refund of refunds) {
      if (refund.leaseId || !failure.isUnknown) this.addRefund(refund);
      else failure.onLateAnswer((result) => result ?? this.addRefund(refund));
    }
  }

  /** Has the store take a place again, unless it has been released meanwhile. */
  keepPlace(place: LimitCharge): void {
    if (this.holds(place)) this.add(place, (budget) => (budget.spend(place).mayBeStored = true));
  }

  keepBlock(charge: LimitCharge, untilMs: number): void {
    this.add({ ...charge, cost: 0 }, (budget) => (budget.blockedUntilMs = untilMs));
  }

  forget(charge: LimitCharge): void {
    const budget = this.budgets.find(charge);
    if (budget) this.budgets.change(budget, () => budget.clear());
  }

  /** Returns whether anything is still pending on the budget. */
  dropLapsed(budget: LocalBudget): boolean {
    this.budgets.change(budget, () => budget.dropLapsed(this.lastKnown.now()));
    return budget.isPending;
  }

  /** Logs what has not fitted in the backlog so far, if there is news. */
  reportOverflow(intervalMs: number = OVERFLOW_REPORT_INTERVAL_MS): void {
    const { changes, units } = this.dropped;
    if (changes === this.lastReport.changes || performance.now() < this.lastReport.atMs + intervalMs) return;
    this.lastReport = { changes, atMs: performance.now() };
    const loss = describeLoss(units, changes, 'up to ');
    this.events.emit('fault', `The backlog is full at maxKeys (${this.maxKeys}), so ${loss}. Raise maxKeys.`);
  }

  /** Takes nothing more, and logs what is lost. */
  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.reportOverflow(0);
    const lost = [...this.budgets.pending()].filter((budget) => this.dropLapsed(budget));
    const units = lost
      .flatMap(({ operations }) => operations)
      .reduce((sum, { cost }) => sum + Math.abs(cost), 0);
    if (lost.length > 0)
      this.events.emit('fault', `The limiter has closed, so ${describeLoss(units, lost.length)}.`);
  }

  /** The store may have taken this place, so it must be told of the release, unless it answers that it has not. */
  private doubtPlace(place: LimitCharge, operation: Operation, failure: Failure, isAdmitted: boolean): void {
    operation.mayBeStored = true;
    if (!isAdmitted) this.addRefund(place);
    failure.onLateAnswer((result) => {
      const budget = this.budgets.find(place);
      if (result?.outcomes.some(({ lapsesAtMs }) => lapsesAtMs > 0) || operation.attempt || !budget) return;
      if (operation.cost < 0) this.budgets.change(budget, () => budget.remove(operation));
    });
  }

  private addRefund(refund: LimitCharge): void {
    this.add(refund, (budget) => budget.refund(refund, this.lastKnown.now()));
  }

  private holds(place: LimitCharge): boolean {
    return this.lastKnown.execute('renew', [place]).outcomes[0].fits;
  }

  private add<T>(charge: LimitCharge, change: (budget: LocalBudget) => T): T | undefined {
    const { budgets } = this;
    if (this.isClosed) return undefined;
    this.onAdd(charge);
    if (budgets.pendingCount >= this.maxKeys && !budgets.find(charge)?.isPending) {
      this.dropped.changes++;
      this.dropped.units += charge.cost;
      return undefined;
    }
    return budgets.change(budgets.findOrAdd(charge), (budget) => {
      budget.follow(charge);
      if (!budget.writing) budget.dropLapsed(this.lastKnown.now());
      return change(budget);
    });
  }
}

function describeLoss(units: number, budgets: number, bound = ''): string {
  const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
  return `${count(units, 'unit')} in ${bound}${count(budgets, 'budget')} never reached the store`;
}
