import { type Limit, MAX_REQUESTS, scopeWithMaximum } from '../../core/policy.js';
import type { Charge, Outcome } from '../../core/store.js';
import type { Scheduled } from './schedule.js';

/**
 * A `Charge` with the extra fields that the limiter needs and stores ignore, such as the limit that it was
 * built from.
 */
export interface LimitCharge extends Omit<Charge, 'periodsMs'>, Scheduled {
  readonly policy: Limit;
  /**
   * The client's key as the app gave it, or its address. It is set only if the policy has `thresholds` or
   * `showKeys`.
   */
  readonly key?: string | number;
  /**
   * Computes the maximum again. It is set if an override gave `limit` and the policy has functions, because the
   * override can end while the call is waiting for room.
   */
  readonly computeMaximum?: () => Promise<number>;
  /**
   * On a refund of a cost that was admitted without the store: the operation that writes that cost to the
   * store.
   */
  readonly operation?: Operation;
}

/**
 * An `Outcome` that says where its cost is held, if the store did not record it for this call: in a pending
 * `operation` during an outage, or in a prefetched `lot`.
 */
export interface LimitOutcome extends Outcome {
  readonly operation?: Operation;
  readonly lot?: Lot;
}

/** A change to a budget that the shared store has not confirmed. */
export interface Operation {
  /** The units to spend or, if it is negative, to refund. */
  cost: number;
  /**
   * The maximum of the call that made the change. A token bucket refills by it, so under another maximum
   * `lapsesAtMs` would stand for another number of tokens.
   */
  limit: number;
  /**
   * When the units stop counting. After the write, it is the time that the store gave them. It is 0 if they
   * were dropped and never reached the store.
   */
  lapsesAtMs: number;
  /** The pending operation before this one on the same budget, in a linked list. */
  previous: Operation | undefined;
  /** Under a `concurrency` limit, the id of the place to take or release. */
  leaseId?: number;
  /**
   * True if the store may already have recorded this place. A release must then be sent to the store, instead
   * of only cancelling this operation.
   */
  mayBeStored?: boolean;
  /**
   * Set once the operation has been sent, unless that certainly failed. While it is set, no cost may be merged
   * into it.
   */
  attempt?: Attempt;
}

/** One attempt to write an operation to the shared store. */
export interface Attempt {
  /**
   * A charge on a small extra budget that is sent in the same atomic command. If the reply is lost, reading
   * that budget shows whether the command was applied.
   */
  marker?: LimitCharge;
  /** The `performance.now()` time after which the store will not apply the command, if it has not done so yet. */
  deadlineMs: number;
}

/** Units that one command recorded in the shared store ahead of need, and that no request has used yet. */
export interface Lot {
  units: number;
  /** The maximum under which the units were taken. A token bucket's refund depends on it. */
  readonly limit: number;
  /** When the lot's units stop counting in the store. */
  readonly lapsesAtMs: number;
  /**
   * When this process must stop using the units. The first field is by the app's `clock`, if it has one, and
   * the second by `performance.now()`.
   */
  readonly usableUntilMs: number;
  readonly usableUntilRealMs: number;
}

/**
 * Creates a charge with the fields that every charge has. `ChargeBuilder` adds optional ones, such as
 * `periodsMs`.
 */
export function createCharge(policy: Limit, client: string, maximum: number, cost: number): LimitCharge {
  return {
    policy,
    scope: policy.scopedByMaximum ? scopeWithMaximum(policy, maximum) : policy.scope,
    client,
    strategy: policy.strategy,
    limit: maximum,
    windowMs: policy.windowMs,
    // Cap the cost just above `MAX_REQUESTS` unless the maximum is larger. It is refused either way, and the
    // cap keeps huge numbers out of the store's arithmetic.
    cost: maximum > MAX_REQUESTS ? cost : Math.min(cost, MAX_REQUESTS + 1),
    blockMs: policy.blockMs,
    shadow: policy.shadow,
    lapsesAtMs: 0,
  };
}

/**
 * Returns a key for the charge's budget, for maps in this process. It needs no separator, because a scope is a
 * complete JSON value and so cannot be the start of another.
 */
export function budgetKey({ scope, client }: Charge): string {
  return scope + client;
}

export function isSameBudget(a: Charge, b: Charge): boolean {
  return a.scope === b.scope && a.client === b.client;
}

export function canNeverFit({ limit, cost }: Charge): boolean {
  return limit === 0 || cost > limit;
}

/**
 * Removes charges that share a budget with a later one. The last is kept, because it comes from the most
 * specific limit.
 */
export function distinct(charges: readonly LimitCharge[]): readonly LimitCharge[] {
  return charges.length < 2 ? charges : charges.filter(isLastOnItsBudget);
}

function isLastOnItsBudget(charge: LimitCharge, _index: number, all: readonly LimitCharge[]): boolean {
  return all.findLast((other) => isSameBudget(other, charge)) === charge;
}
