import type { EventEmitter } from 'node:events';
import type { Outcome } from '../../core/store.js';
import type { LimitCharge } from '../charges/charge.js';
import type { Decision } from '../charges/decision.js';

/** The arguments of a decision event. A manual check has no `route`, and may have no `address`. */
type Decided = [decision: Decision, route: string | undefined, address?: string];

/** A change to a budget that the app or an operator asks for directly, rather than one that a check makes. */
export type Adjustment = 'reset' | 'block' | 'unblock';

/** What the limiter tells logs, metrics and the dashboard. Listeners run inside the check and must not throw. */
export type LimiterEvents = EventEmitter<{
  allowed: Decided;
  refused: Decided;
  /** A call was admitted, but a shadow limit would have refused it. This is emitted instead of `allowed`. */
  shadowRefused: Decided;
  /** The charge's budget has reached `share` of its maximum, which is one of the policy's `thresholds`. */
  threshold: [charge: LimitCharge, share: number];
  /**
   * The store has recorded a cost outside a check: an extra cost from `settle`, or usage admitted during an
   * outage.
   */
  spent: [charge: LimitCharge, outcome: Outcome];
  /** The lease on this charge's concurrency place has lapsed while its work is still running. */
  leaseLost: [charge: LimitCharge];
  /** The store has applied a reset, block or unblock to these budgets. For a block, `blockMs` is its length. */
  adjusted: [kind: Adjustment, charges: readonly LimitCharge[]];
  /** This process has refunded or adjusted these budgets, so calls that wait on them may now fit. */
  freed: [charges: readonly LimitCharge[]];
  /** This process has set or cleared an override, or has reloaded the overrides from the store. */
  overridden: [];
  storeDown: [error: unknown];
  storeUp: [];
  /** The shared store answered a command after this long, queueing included. */
  storeAnswered: [latencyMs: number];
  /** The store is up but was too busy to answer a check, so `onStoreError` decided that check. */
  shed: [];
  /** A message to log for the record, such as that an override was set. */
  notice: [message: string];
  /** A message to log as a warning, about a problem other than an outage, such as an unreadable budget. */
  warning: [message: string];
  /** A message to log as an error: counts were lost, or one of the app's functions threw. */
  fault: [message: string];
  /** `EventEmitter` emits this itself whenever a listener is added. */
  newListener: [type: string | symbol];
}>;
