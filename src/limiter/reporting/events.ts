import type { EventEmitter } from 'node:events';
import type { Outcome } from '../../core/store.js';
import type { LimitCharge } from '../charges/charge.js';
import type { Decision } from '../charges/decision.js';

/** The one outcome of a request or manual check. The second has no route, and may have no address. */
type Decided = [decision: Decision, route: string | undefined, address?: string];

/** A change to budgets on command, rather than by a check. */
export type Adjustment = 'reset' | 'block' | 'unblock';

/** What the limiter tells logs, metrics and the dashboard. Listeners run inside the check and must not throw. */
export type LimiterEvents = EventEmitter<{
  allowed: Decided;
  refused: Decided;
  /** Admitted, though a shadow limit would have refused. Emitted in place of `allowed`. */
  shadowRefused: Decided;
  /** This charge's budget has reached a share of the maximum. */
  threshold: [charge: LimitCharge, share: number];
  /** The store has recorded a cost outside a check: one that was settled higher, or admitted in an outage. */
  spent: [charge: LimitCharge, outcome: Outcome];
  /** The place that this charge took has lapsed while its work goes on. */
  leaseLost: [charge: LimitCharge];
  /** The store has applied it. For a block, `blockMs` is its length. */
  adjusted: [kind: Adjustment, charges: readonly LimitCharge[]];
  /** This process has given something back to these budgets. */
  freed: [charges: readonly LimitCharge[]];
  /** This process has set or cleared an override, or read them anew. */
  overridden: [];
  storeDown: [error: unknown];
  storeUp: [];
  /** The shared store answered a command after this long, queueing included. */
  storeAnswered: [latencyMs: number];
  /** The store is up, but too busy for one check, which this process decided. */
  shed: [];
  /** A change that an operator would want on record. */
  notice: [message: string];
  /** Trouble that is no outage, such as an unreadable budget. */
  warning: [message: string];
  /** Trouble that has lost budgets, or a fault in a function of the app's. */
  fault: [message: string];
  /** Node's own. */
  newListener: [type: string | symbol];
}>;
