// Asks the store how a budget stands, with no request at hand.
import { canBeUnlimited, largestMaximum, type Limit, MAX_REQUESTS } from '../../../core/policy.js';
import type { LimitCharge } from '../../../limiter/charge.js';
import type { Limiter } from '../../../limiter/limiter.js';

/** A maximum that nothing spent can pass, for asking about a budget whose own is not known. */
export function boundlessMaximum({ offer }: Limiter, limit: Limit): number {
  return offer.has('usage') && canBeUnlimited(limit)
    ? Infinity
    : Math.max(largestMaximum(limit), MAX_REQUESTS);
}

/** How long the charge's budget stays blocked. Only a block refuses a cost of nothing under such a maximum. */
export async function blockOn(
  limiter: Limiter,
  charge: LimitCharge,
): Promise<{ leftMs: number; isConfirmed: boolean }> {
  const probe = { ...charge, cost: 0, limit: boundlessMaximum(limiter, charge.policy) };
  const { outcomes, nowMs, degraded } = await limiter.ledger.peek([probe]);
  const [{ fits, risesAtMs }] = outcomes;
  return { leftMs: fits ? 0 : Math.max(0, risesAtMs - nowMs), isConfirmed: !degraded };
}
