import { ownCopy } from '../../core/own-copy.js';
import type { Charge, Outcome } from '../../core/store.js';
import { takesPlace, TRAITS } from '../../core/strategy.js';
import { type LimitCharge, type Operation } from '../charges/charge.js';
import { isDigest } from '../clients/client.js';
import type { Decision } from '../charges/decision.js';
import type { Stock } from '../prefetch/stock.js';
import type { Failure } from './reply.js';

/**
 * For a sliding window, this many pending operations keep their exact times. Further costs are rounded up to
 * one of this many steps of the window and merged, which bounds the memory of a budget.
 */
const LOG_STEPS = 64;

/**
 * The fields of a charge that decide its outcome. The client is left out, because that string may be a slice
 * that keeps a whole request body in memory.
 */
export type Terms = Pick<Charge, 'limit' | 'cost' | 'blockMs' | 'shadow'>;

/**
 * The store's answer to one charge of a refused command. A refused command spends nothing, so `RefusalCache`
 * can repeat the answer for a short time.
 */
export interface RememberedRefusal extends Terms {
  readonly outcome: Outcome;
  /**
   * When the store decided, and when the answer will change even with no further commands. Both are by the
   * store's clock.
   */
  readonly decidedAtMs: number;
  readonly changesAtMs: number;
  /**
   * When the command was sent and when its reply came, by `performance.now()`. The store decided between the
   * two.
   */
  readonly askedAtMs: number;
  readonly answeredAtMs: number;
}

/**
 * Holds this process's pending operations, cached refusals and prefetched units for one budget. It does no I/O.
 * An outage creates one for every client, so it is kept small: operations form a linked list, and optional
 * fields are added only when they are set.
 */
export class LocalBudget {
  newest: Operation | undefined = undefined;
  /** The end of a block that this process started without the store, and has not yet written to it. */
  blockedUntilMs?: number;
  /** The client's key as the app gave it, for a `threshold` event. It is set only if it differs from `client`. */
  key?: LimitCharge['key'];
  /**
   * The calendar period boundaries of the last charge. The array is shared with the calendar's cache, and is
   * not a copy.
   */
  periodsMs?: readonly number[];
  /**
   * The promise of `WriteBack.write` while it is writing this budget, so that only one such run happens at a
   * time.
   */
  writing?: Promise<Failure | undefined>;
  refusals?: RememberedRefusal[];
  /**
   * The check that is asking the store again after a cached refusal expired. Other checks wait for it instead
   * of asking too.
   */
  renewal?: Promise<Decision>;
  /** Units that were taken from the store ahead of need. */
  stock?: Stock;

  /** `terms` is a charge with an empty client. All budgets of a scope share that object, to save memory. */
  constructor(
    readonly terms: LimitCharge,
    readonly client: string,
  ) {}

  /** Whether this budget has an operation or a block that has not been written to the store. */
  get isPending(): boolean {
    return this.newest !== undefined || !!this.blockedUntilMs;
  }

  get isIdle(): boolean {
    return !this.isPending && !this.writing && !this.refusals && !this.stock;
  }

  /** The pending operations, oldest first. */
  get operations(): Operation[] {
    const operations = [];
    for (let each = this.newest; each; each = each.previous) operations.push(each);
    return operations.reverse();
  }

  /**
   * The operations that can be sent at the same time: the oldest for each value of `unitsOf`. Later operations
   * on the same units must wait for it, so that a refund never overtakes its cost.
   */
  get independentOperations(): Operation[] {
    const seen = new Set<number>();
    return this.operations.filter((each) => seen.size < seen.add(this.unitsOf(each)).size);
  }

  /**
   * Whether a pending operation takes or releases this charge's place, or spends from its log entry, window or
   * bucket. Pending refunds do not count, or on a busy budget each would keep the next one pending.
   */
  isChanging(charge: LimitCharge): boolean {
    const units = this.unitsOf(charge);
    return !!this.findNewest((each) => this.unitsOf(each) === units && (each.cost > 0 || !!each.leaseId));
  }

  /**
   * Copies the latest charge's periods and key, for use when the operations are written. A key that is long
   * enough to have been hashed is not copied, to bound the memory of a budget.
   */
  follow({ key, periodsMs }: LimitCharge): void {
    if (periodsMs) this.periodsMs = periodsMs;
    if (key !== undefined && key !== this.client && !isDigest(this.client))
      this.key ??= typeof key === 'string' ? ownCopy(key) : key;
  }

  /** Builds the charge that writes an operation to the store. Its cost is positive for a refund too. */
  chargeOf({ cost, limit, lapsesAtMs, leaseId }: Operation, nowMs: number): LimitCharge {
    const { terms, client, key = isDigest(client) ? undefined : client } = this;
    const periodsMs = terms.policy.period && [Math.min(this.startOf(lapsesAtMs), nowMs - 60_000), lapsesAtMs];
    return { ...terms, client, limit, key, cost: Math.abs(cost), lapsesAtMs, leaseId, periodsMs };
  }

  /**
   * Returns the start of the calendar period that ends at `endMs`. The store needs it to tell whether that
   * period continues the stored one. If `endMs` is not a known boundary, it came from the store, and any start
   * that is early enough will match.
   */
  private startOf(endMs: number): number {
    const { periodsMs = [], terms } = this;
    return periodsMs[periodsMs.indexOf(endMs) - 1] ?? endMs - terms.windowMs;
  }

  /**
   * Queues a cost that was admitted without the store, merging it into an unsent operation if it can. Returns
   * that operation.
   */
  spend({ cost, limit, lapsesAtMs, leaseId }: LimitCharge): Operation {
    const { strategy, windowMs } = this.terms;
    if (leaseId) return Object.assign(this.append(cost, limit, lapsesAtMs), { leaseId });
    if (TRAITS[strategy].refills) {
      // Merge a token bucket's costs under one maximum into one operation. It lapses when all of them have
      // refilled, so each cost delays that.
      const spent = this.findUnsent((each) => each.cost > 0 && each.limit === limit);
      if (!spent) return this.append(cost, limit, lapsesAtMs);
      spent.lapsesAtMs = Math.max(lapsesAtMs, spent.lapsesAtMs + this.refillMs(cost, limit));
      return this.change(spent, cost);
    }
    const stepMs =
      TRAITS[strategy].keepsLog && this.operations.length >= LOG_STEPS ? Math.ceil(windowMs / LOG_STEPS) : 1;
    return this.add(cost, limit, Math.ceil(lapsesAtMs / stepMs) * stepMs);
  }

  /**
   * For a token bucket, delays the lapse of the pending cost by the time that `cost` takes to refill. The store
   * has just admitted `cost`, and the bucket refills that before it refills what is still pending.
   */
  noteAdmitted(cost: number): void {
    const spent = TRAITS[this.terms.strategy].refills && this.findUnsent((each) => each.cost > 0);
    if (spent) spent.lapsesAtMs += this.refillMs(cost, spent.limit);
  }

  /** Queues a refund. If the cost that it undoes has not been sent yet, the two cancel out instead. */
  refund(refund: LimitCharge, nowMs: number): void {
    const { cost, limit, lapsesAtMs, leaseId } = refund;
    if (leaseId) {
      const taken = this.findUnsent((each) => each.leaseId === leaseId && each.cost > 0);
      if (taken && !taken.mayBeStored) return this.remove(taken);
      // Queue the release, and keep it pending for a whole lease, since the lease may have been renewed just now.
      Object.assign(taken ?? this.append(0, limit, 0), {
        cost: -cost,
        lapsesAtMs: nowMs + this.terms.windowMs,
        leaseId,
      });
    } else if (!TRAITS[this.terms.strategy].refills) this.add(-cost, limit, lapsesAtMs);
    else if (nowMs < lapsesAtMs) this.refundTokens(refund, nowMs);
  }

  /**
   * Queues a token bucket's refund, or subtracts it from the operation that holds its cost if that is unsent. It
   * adjusts `lapsesAtMs` too, because the store works out from that time how many tokens have not yet refilled.
   */
  private refundTokens({ cost, limit, lapsesAtMs, operation: spent }: LimitCharge, nowMs: number): void {
    const savedMs = Math.min(this.refillMs(cost, limit), lapsesAtMs - nowMs);
    if (spent && this.findUnsent((each) => each === spent && each.cost >= cost)) {
      spent.lapsesAtMs -= savedMs;
      return void this.change(spent, -cost);
    }
    const refunded =
      this.findUnsent((each) => each === this.newest && each.cost < 0 && each.limit === limit) ??
      this.append(0, limit, 0);
    refunded.lapsesAtMs = Math.max(lapsesAtMs, refunded.lapsesAtMs + savedMs);
    this.change(refunded, -cost);
  }

  /**
   * Removes an operation that has been written. It first gives the store's `lapsesAtMs` to this operation and to
   * any pending refund of it, because the store finds a cost to refund by that time. A bucket does not.
   */
  complete(written: Operation, lapsesAtMs: number): void {
    if (!TRAITS[this.terms.strategy].refills) {
      const related = this.operations.filter((each) => this.unitsOf(each) === this.unitsOf(written));
      for (const operation of related) operation.lapsesAtMs = lapsesAtMs;
    }
    this.remove(written);
  }

  /**
   * Drops the operations and the block whose time has passed. An operation that takes a concurrency place is
   * kept, because the place is held until it is released, and so is a release that waits behind it.
   */
  dropLapsed(nowMs: number): void {
    for (const operation of takesPlace(this.terms) ? this.independentOperations : this.operations)
      if (operation.lapsesAtMs <= nowMs && !(operation.leaseId && operation.cost > 0)) this.remove(operation);
    if (!this.blockedUntilMs || this.blockedUntilMs > nowMs) return;
    if (this.terms.resetsAfterBlock) this.clear();
    this.blockedUntilMs = 0;
  }

  /**
   * Drops all pending operations and any block, as for a reset. Unsent operations get a `lapsesAtMs` of 0, so
   * that a later refund of them is not sent to the store.
   */
  clear(): void {
    for (const operation of this.operations) if (!operation.attempt) operation.lapsesAtMs = 0;
    this.newest = undefined;
    this.blockedUntilMs &&= 0;
  }

  remove(operation: Operation): void {
    if (this.newest === operation) return void (this.newest = operation.previous);
    const after = this.findNewest(({ previous }) => previous === operation);
    if (after) after.previous = operation.previous;
  }

  /**
   * Returns a number that is equal for operations on the same units: the `leaseId` of a concurrency place, the
   * `lapsesAtMs` of a window or log entry, or 0 for a token bucket, whose tokens are all alike.
   */
  private unitsOf({ leaseId, lapsesAtMs }: Pick<Operation, 'leaseId' | 'lapsesAtMs'>): number {
    return leaseId ?? (TRAITS[this.terms.strategy].refills ? 0 : lapsesAtMs);
  }

  private refillMs(tokens: number, limit: number): number {
    return Math.floor((tokens * this.terms.windowMs) / Math.max(1, limit));
  }

  private add(cost: number, limit: number, lapsesAtMs: number): Operation {
    const same = this.findUnsent((each) => each.lapsesAtMs === lapsesAtMs);
    if (!same) return this.append(cost, limit, lapsesAtMs);
    if (cost > 0) same.limit = limit;
    return this.change(same, cost);
  }

  private change(operation: Operation, cost: number): Operation {
    operation.cost += cost;
    if (operation.cost === 0) this.remove(operation);
    return operation;
  }

  private findUnsent(isWanted: (operation: Operation) => boolean): Operation | undefined {
    return this.findNewest((each) => !each.attempt && isWanted(each));
  }

  private findNewest(isWanted: (operation: Operation) => boolean): Operation | undefined {
    let operation = this.newest;
    while (operation && !isWanted(operation)) operation = operation.previous;
    return operation;
  }

  private append(cost: number, limit: number, lapsesAtMs: number): Operation {
    return (this.newest = { cost, limit, lapsesAtMs, previous: this.newest });
  }
}
