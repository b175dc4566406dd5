import type { EventEmitter } from 'node:events';
import type { Decision } from './decision.js';

/** A decision to spend, and the name of the route that it was for. A manual check has no route. */
type Decided = [decision: Decision, route: string | undefined];

/** What the limiter tells logs, metrics and the dashboard. Listeners run inside the check and must not throw. */
export type LimiterEvents = EventEmitter<{
  allowed: Decided;
  refused: Decided;
  /** Admitted, though a shadow limit would have refused. Emitted in place of `allowed`. */
  shadowRefused: Decided;
  storeDown: [error: unknown];
  storeUp: [];
  /** The shared store answered a command after this long, queueing included. */
  storeAnswered: [latencyMs: number];
  /** Trouble that is no outage, such as an unreadable budget. */
  warning: [message: string];
}>;
