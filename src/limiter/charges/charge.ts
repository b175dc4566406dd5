import { type Limit, MAX_REQUESTS, scopeWithMaximum } from '../../core/policy.js';
import type { Charge, Outcome } from '../../core/store.js';
import type { Scheduled } from './schedule.js';

export { takesPlace } from '../../core/strategy.js';

/** A charge that remembers the limit it came from. */
export interface LimitCharge extends Omit<Charge, 'periodsMs'>, Scheduled {
  readonly policy: Limit;
  /** Under `thresholds` or `showKeys`: the client as the app named it. */
  readonly key?: string | number;
  /** Set if `limit` is an override's and the policy has functions. A call that waits may outlast the override. */
  readonly computeMaximum?: () => Promise<number>;
  /** For the refund of a cost that was admitted without the store: what carries that cost to the store. */
  readonly operation?: Operation;
}

/** An outcome that remembers where its cost is, if the store did not record it for this very call. */
export interface LimitOutcome extends Outcome {
  readonly operation?: Operation;
  readonly lot?: Lot;
}

/** A change to a budget that the shared store has not confirmed. */
export interface Operation {
  /** Units to spend or, if negative, to give back. */
  cost: number;
  /** When those units stop counting. Once it is written, when they do in the store, and 0 if it lacks them. */
  lapsesAtMs: number;
  /** The next one on the same budget. */
  next: Operation | undefined;
  /** Under `concurrency`: the place to take or release. */
  leaseId?: number;
  /** The store may hold this place already, so a release cannot simply cancel the operation. */
  mayBeStored?: boolean;
  /** Set while it is, or may be, in the store. It can then no longer be changed. */
  attempt?: Attempt;
}

/** One try at writing an operation. */
export interface Attempt {
  /** A budget that changes together with the real one, and so shows whether the command arrived. */
  marker?: LimitCharge;
  /** By `performance.now()`: a command that has not arrived by then never will. */
  deadlineMs: number;
}

/** Units that one command recorded in the shared store ahead of need, and that no request has used yet. */
export interface Lot {
  units: number;
  /** When they stop counting in the store. */
  readonly lapsesAtMs: number;
  /** When they can no longer be used: by the app's clock if it has one, and by `performance.now()`. */
  readonly usableUntilMs: number;
  readonly usableUntilRealMs: number;
}

/** The basic fields of a charge. `ChargeBuilder` adds those that a limit needs beyond them. */
export function createCharge(policy: Limit, client: string, maximum: number, cost: number): LimitCharge {
  return {
    policy,
    scope: policy.scopedByMaximum ? scopeWithMaximum(policy, maximum) : policy.scope,
    client,
    strategy: policy.strategy,
    limit: maximum,
    windowMs: policy.windowMs,
    // A cost above the maximum is refused whatever its size, so a store gets a huge one only if it may fit.
    cost: maximum > MAX_REQUESTS ? cost : Math.min(cost, MAX_REQUESTS + 1),
    blockMs: policy.blockMs,
    shadow: policy.shadow,
    lapsesAtMs: 0,
  };
}

/** Names a budget within this process. A scope is a whole JSON value, so no two run together. */
export function budgetKey({ scope, client }: Charge): string {
  return scope + client;
}

export function isSameBudget(a: Charge, b: Charge): boolean {
  return a.scope === b.scope && a.client === b.client;
}

export function canNeverFit({ limit, cost }: Charge): boolean {
  return limit === 0 || cost > limit;
}

/** Leaves one charge on each budget: the last, which is the most specific. */
export function distinct(charges: readonly LimitCharge[]): readonly LimitCharge[] {
  return charges.length < 2 ? charges : charges.filter(isLastOnItsBudget);
}

function isLastOnItsBudget(charge: LimitCharge, _index: number, all: readonly LimitCharge[]): boolean {
  return all.findLast((other) => isSameBudget(other, charge)) === charge;
}
