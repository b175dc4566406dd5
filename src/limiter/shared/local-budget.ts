import { ownCopy } from '../../core/own-copy.js';
import type { Charge, Outcome } from '../../core/store.js';
import { takesPlace, TRAITS } from '../../core/strategy.js';
import { type LimitCharge, type Operation } from '../charges/charge.js';
import { isDigest } from '../clients/client.js';
import type { Decision } from '../charges/decision.js';
import type { Stock } from '../prefetch/stock.js';
import type { Failure } from './reply.js';

/** A sliding log's costs keep their own times up to this many. Later ones share this many steps of the window. */
const LOG_STEPS = 64;

/** What a charge asks of its budget. It leaves out the client, which may hold on to a whole request body. */
export type Terms = Pick<Charge, 'limit' | 'cost' | 'blockMs' | 'shadow'>;

/** How a budget answered one charge of a refused command. Nothing was spent, so it stays true for a while. */
export interface RememberedRefusal extends Terms {
  readonly outcome: Outcome;
  /** By the store's clock: when it was decided, and when time alone would change it. */
  readonly decidedAtMs: number;
  readonly changesAtMs: number;
  /** By `performance.now()`. The store decided between the two. */
  readonly askedAtMs: number;
  readonly answeredAtMs: number;
}

/**
 * What this process holds for one budget, beside its count in `LastKnown`. It does no I/O. There is one for
 * each client of an outage, so operations form a linked list, and the optional fields take no room until set.
 */
export class LocalBudget {
  first: Operation | undefined = undefined;
  /** The end of a block that began without the store. */
  blockedUntilMs?: number;
  /** The client as the app named it, for a `threshold` event, where that differs from `client`. */
  key?: LimitCharge['key'];
  /** The boundaries of the client's periods, as of its last charge. The calendar's cache shares the list. */
  periodsMs?: readonly number[];
  /** The write-back's work on this budget, while it lasts. */
  writing?: Promise<Failure | undefined>;
  refusals?: RememberedRefusal[];
  /** The one check that asks the store again for a remembered refusal. */
  renewal?: Promise<Decision>;
  /** Units that were taken from the store ahead of need. */
  stock?: Stock;

  /** `terms` is a charge with no client, which the budgets of a scope share. */
  constructor(
    readonly terms: LimitCharge,
    readonly client: string,
    public limit: number,
  ) {}

  /** Whether the store has yet to be told something. */
  get isPending(): boolean {
    return this.first !== undefined || !!this.blockedUntilMs;
  }

  get isIdle(): boolean {
    return !this.isPending && !this.writing && !this.refusals && !this.stock;
  }

  /** In the order in which they were made. */
  get operations(): Operation[] {
    const operations = [];
    for (let operation = this.first; operation; operation = operation.next) operations.push(operation);
    return operations;
  }

  /** The operations that can be sent together. Each waits only for earlier ones on the same units. */
  get independentOperations(): Operation[] {
    const seen = new Set<number>();
    return this.operations.filter((each) => seen.size < seen.add(this.unitsOf(each)).size);
  }

  /** Whether an operation is waiting that concerns the same units as this charge. */
  isChanging(charge: LimitCharge): boolean {
    return this.operations.some((each) => this.unitsOf(each) === this.unitsOf(charge));
  }

  /** Takes over a charge's maximum, periods and key. A long key is not kept, so that its length costs no memory. */
  follow({ limit, key, periodsMs }: LimitCharge): void {
    this.limit = limit;
    if (periodsMs) this.periodsMs = periodsMs;
    if (key !== undefined && key !== this.client && !isDigest(this.client))
      this.key ??= typeof key === 'string' ? ownCopy(key) : key;
  }

  /** The charge that writes an operation. */
  chargeOf({ cost, lapsesAtMs, leaseId }: Operation, nowMs: number): LimitCharge {
    const { terms, client, limit, key = isDigest(client) ? undefined : client } = this;
    const periodsMs = terms.policy.period && [Math.min(this.startOf(lapsesAtMs), nowMs - 60_000), lapsesAtMs];
    return { ...terms, client, limit, key, cost: Math.abs(cost), lapsesAtMs, leaseId, periodsMs };
  }

  /**
   * When the period that ends at `endMs` began, by which the store tells whether it continues the stored one.
   * An end that is none of the client's boundaries is a stored one, and any early enough start finds that.
   */
  private startOf(endMs: number): number {
    const { periodsMs = [], terms } = this;
    return periodsMs[periodsMs.indexOf(endMs) - 1] ?? endMs - terms.windowMs;
  }

  /** Notes a cost that was admitted without the store. Returns the operation that carries it. */
  spend({ cost, lapsesAtMs, leaseId }: LimitCharge): Operation {
    const { strategy, windowMs } = this.terms;
    if (leaseId) return Object.assign(this.append(cost, lapsesAtMs), { leaseId });
    if (TRAITS[strategy].refills) {
      // The operation lapses when the bucket has refilled all of it, which each further cost puts off.
      const spent = this.findUnsent((each) => each.cost > 0);
      if (!spent) return this.append(cost, lapsesAtMs);
      spent.lapsesAtMs = Math.max(lapsesAtMs, spent.lapsesAtMs + this.refillMs(cost));
      return this.change(spent, cost);
    }
    const stepMs = this.operations.length < LOG_STEPS ? 1 : Math.ceil(windowMs / LOG_STEPS);
    return this.add(cost, TRAITS[strategy].keepsLog ? Math.ceil(lapsesAtMs / stepMs) * stepMs : lapsesAtMs);
  }

  /** Notes a cost that the store has admitted. A bucket refills that first, which puts off the pending ones. */
  noteAdmitted(cost: number): void {
    const spent = TRAITS[this.terms.strategy].refills && this.findUnsent((each) => each.cost > 0);
    if (spent) spent.lapsesAtMs += this.refillMs(cost);
  }

  /** Notes a refund, which cancels any of the same units that have not been sent. */
  refund({ cost, lapsesAtMs, leaseId, operation }: LimitCharge, nowMs: number): void {
    if (leaseId) {
      const taken = this.findUnsent((each) => each.leaseId === leaseId && each.cost > 0);
      if (taken && !taken.mayBeStored) return this.remove(taken);
      // The lease may have been renewed until just now.
      Object.assign(taken ?? this.append(0, 0), {
        cost: -cost,
        lapsesAtMs: nowMs + this.terms.windowMs,
        leaseId,
      });
    } else if (!TRAITS[this.terms.strategy].refills) this.add(-cost, lapsesAtMs);
    else if (nowMs < lapsesAtMs) this.refundTokens(cost, lapsesAtMs, nowMs, operation);
  }

  /** A bucket gives back only tokens that have not refilled, which it tells by the time left until `lapsesAtMs`. */
  private refundTokens(cost: number, lapsesAtMs: number, nowMs: number, spent: Operation | undefined): void {
    const savedMs = Math.min(this.refillMs(cost), lapsesAtMs - nowMs);
    if (spent && this.findUnsent((each) => each === spent && each.cost >= cost)) {
      spent.lapsesAtMs -= savedMs;
      return void this.change(spent, -cost);
    }
    const refunded = this.findUnsent((each) => each.cost < 0 && !each.next) ?? this.append(0, 0);
    refunded.lapsesAtMs = Math.max(lapsesAtMs, refunded.lapsesAtMs + savedMs);
    this.change(refunded, -cost);
  }

  /** Removes a written operation. If the store dated its cost otherwise, refunds of that cost follow the store. */
  complete(written: Operation, lapsesAtMs: number): void {
    if (!takesPlace(this.terms) && !TRAITS[this.terms.strategy].refills) {
      const related = this.operations.filter((each) => each.lapsesAtMs === written.lapsesAtMs);
      for (const operation of related) operation.lapsesAtMs = lapsesAtMs;
    }
    this.remove(written);
  }

  /** Drops what no longer counts. A place that is held counts until it is released. */
  dropLapsed(nowMs: number): void {
    for (const operation of this.operations)
      if (operation.lapsesAtMs <= nowMs && !(operation.leaseId && operation.cost > 0)) this.remove(operation);
    if (!this.blockedUntilMs || this.blockedUntilMs > nowMs) return;
    if (this.terms.resetsAfterBlock) this.clear();
    this.blockedUntilMs = 0;
  }

  /** Drops everything that is pending, as a reset does. A later refund of it then has nothing to give back. */
  clear(): void {
    for (const operation of this.operations) if (!operation.attempt) operation.lapsesAtMs = 0;
    this.first = undefined;
    this.blockedUntilMs &&= 0;
  }

  remove(operation: Operation): void {
    const before = this.operations.find(({ next }) => next === operation);
    if (before) before.next = operation.next;
    else if (this.first === operation) this.first = operation.next;
  }

  /** Names the units that a change concerns: one place, one entry or window, or the whole of a bucket. */
  private unitsOf({ leaseId, lapsesAtMs }: Pick<Operation, 'leaseId' | 'lapsesAtMs'>): number {
    return leaseId ?? (TRAITS[this.terms.strategy].refills ? 0 : lapsesAtMs);
  }

  private refillMs(tokens: number): number {
    return Math.floor((tokens * this.terms.windowMs) / Math.max(1, this.limit));
  }

  private add(cost: number, lapsesAtMs: number): Operation {
    const same = this.findUnsent((each) => each.lapsesAtMs === lapsesAtMs);
    return same ? this.change(same, cost) : this.append(cost, lapsesAtMs);
  }

  private change(operation: Operation, cost: number): Operation {
    operation.cost += cost;
    if (operation.cost === 0) this.remove(operation);
    return operation;
  }

  private findUnsent(isWanted: (operation: Operation) => boolean): Operation | undefined {
    return this.operations.findLast((each) => !each.attempt && isWanted(each));
  }

  private append(cost: number, lapsesAtMs: number): Operation {
    const operation = { cost, lapsesAtMs, next: undefined };
    const last = this.operations.at(-1);
    return last ? (last.next = operation) : (this.first = operation);
  }
}
