import type { Outcome, StoreResult } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';
import type { LimitCharge, LimitOutcome, Operation } from '../charges/charge.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { LastKnown } from '../shared/last-known.js';
import type { LocalBudget } from '../shared/local-budget.js';
import type { LocalBudgets } from '../shared/local-budgets.js';
import type { Failure } from '../shared/reply.js';

const OVERFLOW_REPORT_INTERVAL_MS = 10_000;
/**
 * A placeholder operation for a cost that was dropped because the backlog is full. Its `lapsesAtMs` of 0 tells
 * `takeRefunds` that the store never got the cost, so that no refund is sent.
 */
const DROPPED: Operation = {
  cost: 0,
  limit: 0,
  lapsesAtMs: 0,
  previous: undefined,
  attempt: { deadlineMs: 0 },
};

/**
 * Records the costs, refunds and blocks that the store did not confirm, as pending operations to write later.
 * If it is unknown whether a command was applied, it errs towards counting too much: a cost is written again,
 * and a refund is not. If the store answers late after all, that is corrected.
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

  /**
   * Queues the costs that this process admitted without the store. Returns the outcomes, each with the
   * operation that holds its cost. If the failed command later proves to have been applied, `undo` reverses it.
   */
  keep(charges: readonly LimitCharge[], outcomes: readonly Outcome[], failure?: Failure): LimitOutcome[] {
    failure?.onLateAnswer((result) => result && this.undo(charges, result));
    return charges.map((charge, i) => {
      const { lapsesAtMs } = outcomes[i];
      const mayHoldPlace = charge.leaseId !== undefined && failure?.isUnknown;
      if (lapsesAtMs === 0 && !mayHoldPlace) return outcomes[i];
      const operation = this.add(charge, (budget) => budget.spend({ ...charge, lapsesAtMs })) ?? DROPPED;
      if (mayHoldPlace && operation !== DROPPED)
        this.handleUnconfirmedPlace(charge, operation, failure, lapsesAtMs > 0);
      return { ...outcomes[i], operation };
    });
  }

  /**
   * Queues the reverse of a command that the store applied after this process had stopped waiting for it. Its
   * effect has been queued or sent a second time, and would otherwise count twice.
   */
  undo(charges: readonly LimitCharge[], { outcomes }: StoreResult): void {
    charges.forEach((charge, i) => {
      // A command with no outcomes was a refund, so spend its cost again. A repeated release of a place does no
      // harm.
      if (!outcomes[i]) return void (charge.leaseId ?? this.add(charge, (budget) => budget.spend(charge)));
      const { lapsesAtMs } = outcomes[i];
      // Skip a charge that spent nothing. Also skip a place that is still in use, since the store counts each
      // `leaseId` once.
      if (lapsesAtMs === 0 || (charge.leaseId && this.holds(charge))) return;
      // Refund the cost, except for a token bucket on a store without `spend`. There the write-back can add
      // only what fits, so the second copy of this cost may never have been counted.
      if (this.canSpend || !TRAITS[charge.strategy].refills) this.addRefund({ ...charge, lapsesAtMs });
    });
  }

  /**
   * Queues each refund whose units still have a pending operation, or every refund if `all` is true. Returns
   * the other refunds, for the caller to send to the store. A refund of a cost that was dropped is left out.
   */
  takeRefunds(refunds: readonly LimitCharge[], all: boolean): LimitCharge[] {
    return refunds.flatMap((made) => {
      const { operation, strategy } = made;
      if (operation?.lapsesAtMs === 0 && !made.leaseId) return [];
      // Use the operation's `lapsesAtMs`, which is the time that the store knows the cost by. A token bucket's
      // refund keeps its own time, because there one operation merges many costs.
      const refund =
        operation && !TRAITS[strategy].refills ? { ...made, lapsesAtMs: operation.lapsesAtMs } : made;
      if (!all && !this.budgets.find(refund)?.isChanging(refund)) return refund;
      this.addRefund(refund);
      return [];
    });
  }

  /**
   * Queues the refunds of a command that failed. If the command may have been applied, a refund is queued only
   * once the store says that it was not. The release of a concurrency place is always queued, since it is safe
   * to repeat.
   */
  keepRefunds(refunds: readonly LimitCharge[], failure: Failure): void {
    for (const refund of refunds) {
      if (refund.leaseId || !failure.isUnknown) this.addRefund(refund);
      else failure.onLateAnswer((result) => result ?? this.addRefund(refund));
    }
  }

  /**
   * Queues an operation that takes a concurrency place in the store again, unless it has been released
   * meanwhile.
   */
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

  /**
   * Drops the budget's pending operations that have stopped counting. Returns whether anything is still pending
   * on it.
   */
  dropLapsed(budget: LocalBudget): boolean {
    this.budgets.change(budget, () => budget.dropLapsed(this.lastKnown.now()));
    return budget.isPending;
  }

  /**
   * Logs how much was dropped because the backlog is full, if more was dropped since the last report and
   * `intervalMs` has passed.
   */
  reportOverflow(intervalMs: number = OVERFLOW_REPORT_INTERVAL_MS): void {
    const { changes, units } = this.dropped;
    if (changes === this.lastReport.changes || performance.now() < this.lastReport.atMs + intervalMs) return;
    this.lastReport = { changes, atMs: performance.now() };
    const loss = describeLoss(units, changes, 'up to ');
    this.events.emit('fault', `The backlog is full at maxKeys (${this.maxKeys}), so ${loss}. Raise maxKeys.`);
  }

  /** Stops accepting operations, and logs how many pending units will never reach the store. */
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

  /**
   * Handles a concurrency place that a failed command may have taken in the store. It marks the operation so
   * that the release is sent to the store, and queues that release now if the call was not admitted. If a late
   * answer shows that the place was not taken, an unsent release is dropped.
   */
  private handleUnconfirmedPlace(
    place: LimitCharge,
    operation: Operation,
    failure: Failure,
    isAdmitted: boolean,
  ): void {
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
      // Drop lapsed operations first, so that a new cost is not merged into one. Skip that for concurrency
      // places, which are never merged, and of which there can be thousands.
      if (!budget.writing && !charge.leaseId) budget.dropLapsed(this.lastKnown.now());
      return change(budget);
    });
  }
}

function describeLoss(units: number, budgets: number, bound = ''): string {
  const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;
  return `${count(units, 'unit')} in ${bound}${count(budgets, 'budget')} never reached the store`;
}
