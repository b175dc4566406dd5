import { type Limit, MAX_REQUESTS } from '../core/policy.js';
import type { Charge } from '../core/store.js';

/** A charge that remembers the limit it came from. */
export interface LimitCharge extends Charge {
  readonly policy: Limit;
}

export function createCharge(policy: Limit, client: string, maximum: number, cost: number): LimitCharge {
  return {
    policy,
    // Written as the scope of the same limit with this maximum as a constant.
    scope: policy.scopedByMaximum ? policy.scope.replace(/null]$/, `${maximum}]`) : policy.scope,
    client,
    strategy: policy.strategy,
    limit: maximum,
    windowMs: policy.windowMs,
    // Every cost above the largest maximum is refused alike, and stores need not hold larger numbers.
    cost: Math.min(cost, MAX_REQUESTS + 1),
    blockMs: policy.blockMs,
    shadow: policy.shadow,
    lapsesAtMs: 0,
  };
}

/** Leaves one charge on each budget: the last, which is the most specific. */
export function distinct(charges: readonly LimitCharge[]): readonly LimitCharge[] {
  if (charges.length < 2) return charges;
  return charges.filter(
    (charge) =>
      charges.findLast(({ scope, client }) => scope === charge.scope && client === charge.client) === charge,
  );
}
