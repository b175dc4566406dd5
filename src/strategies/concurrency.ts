import type { BudgetState } from '../core/state.js';
import type { Charge } from '../core/store.js';
import type { Strategy } from './strategy.js';

const ID = 0;
const COST = 1;
const LAPSES_AT = 2;
/** How many numbers a lease takes in `state.leases`. */
export const LEASE = 3;

/**
 * Removes the lapsed leases, and the one with `releasedId`. Sets `untilMs` to when the last remaining lease
 * lapses.
 */
function prune(state: BudgetState, nowMs: number, releasedId?: number): void {
  const { leases } = state;
  if (!leases) return;
  let kept = 0;
  state.untilMs = 0;
  for (let lease = 0; lease < leases.length; lease += LEASE) {
    if (leases[lease + LAPSES_AT] <= nowMs || leases[lease + ID] === releasedId) continue;
    state.untilMs = Math.max(state.untilMs, leases[lease + LAPSES_AT]);
    for (let field = 0; field < LEASE; field++) leases[kept++] = leases[lease + field];
  }
  if (kept === 0) state.leases = undefined;
  else leases.length = kept;
}

/** Makes a lease last until `untilMs` at least. Returns when it lapses, or 0 if it is not held. */
function extend(state: BudgetState, leaseId: number | undefined, nowMs: number, untilMs: number): number {
  prune(state, nowMs);
  const { leases = [] } = state;
  for (let lease = 0; lease < leases.length; lease += LEASE) {
    if (leases[lease + ID] !== leaseId) continue;
    state.untilMs = Math.max(state.untilMs, untilMs);
    return (leases[lease + LAPSES_AT] = Math.max(leases[lease + LAPSES_AT], untilMs));
  }
  return 0;
}

/**
 * Extends a lease to `windowMs` from now, and returns when it will lapse. Returns 0 if it has already lapsed,
 * because another call may have taken its place by now.
 */
export function renewLease(state: BudgetState, { leaseId, windowMs }: Charge, nowMs: number): number {
  return extend(state, leaseId, nowMs, nowMs + windowMs);
}

/**
 * Limits how much work is in progress at once. Each place is held by a lease that lapses unless it is renewed,
 * so the places of a process that has died become free again.
 */
export const concurrency: Strategy = {
  minRetryMs: 1000,

  spentAt({ leases = [] }, _rule, nowMs) {
    let held = 0;
    for (let lease = 0; lease < leases.length; lease += LEASE) {
      if (nowMs < leases[lease + LAPSES_AT]) held += leases[lease + COST];
    }
    return held;
  },

  // Returns 0 for "unknown", because a place becomes free when its work ends, and that cannot be predicted.
  fallsTo: () => 0,

  spend(state, { leaseId = 0, windowMs }, cost, nowMs, lapsesByMs = Infinity) {
    const lapsesAtMs = Math.min(nowMs + windowMs, lapsesByMs);
    const heldUntilMs = extend(state, leaseId, nowMs, lapsesAtMs);
    if (heldUntilMs > 0) return heldUntilMs;
    (state.leases ??= []).push(leaseId, cost, lapsesAtMs);
    state.untilMs = Math.max(state.untilMs, lapsesAtMs);
    return lapsesAtMs;
  },

  refund: (state, { leaseId }, nowMs) => prune(state, nowMs, leaseId),
};
