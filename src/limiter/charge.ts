import { type Limit, MAX_REQUESTS, scopeWithMaximum } from '../core/policy.js';
import type { Charge } from '../core/store.js';
import type { Schedule } from './schedule.js';

/** A charge that remembers the limit it came from. */
export interface LimitCharge extends Charge {
  readonly policy: Limit;
  /** Under a `period`: where `periodsMs` comes from, so that it can follow the store's clock. */
  readonly schedule?: Schedule;
  periodsMs?: readonly number[];
  /** Under `thresholds` or `showKeys`: the client as the app named it. */
  readonly key?: string | number;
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

export function takesPlace({ strategy }: Charge): boolean {
  return strategy === 'concurrency';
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
