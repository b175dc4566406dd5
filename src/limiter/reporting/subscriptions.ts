import type { RateLimitDecision } from '../../core/decision.js';
import type { LimitCharge } from '../charges/charge.js';
import { labelUnder } from '../clients/labels.js';
import type { Decision } from '../charges/decision.js';
import type { Limiter } from '../limiter.js';

/** A request or manual check was decided. `shadowRefused` means admitted, though a shadow limit would refuse. */
export interface RateLimitDecisionEvent {
  readonly type: 'allowed' | 'refused' | 'shadowRefused';
  readonly decision: RateLimitDecision;
  /** The handler, as in `LoginController.login`. A manual check has none. */
  readonly route: string | undefined;
  /** The client under the limit that refused, or else binds: an address, a fingerprint, or with `showKeys` the key. */
  readonly client: string;
}

/** A budget has reached one of its policy's `thresholds`. A share of 1 can also mean a first refusal. */
export interface RateLimitThresholdEvent {
  readonly type: 'threshold';
  readonly policy: string;
  /** The threshold, as a share of the maximum. */
  readonly share: number;
  /** An address, or `key:` and a fingerprint. With `showKeys`, the key. */
  readonly client: string;
  /** The key itself, or the address. It is not enumerable, so logging the event does not show it. */
  readonly key: string | number;
}

/** A place under a `concurrency` limit lapsed before it was given back, and may be another's by now. */
export interface RateLimitLeaseLostEvent {
  readonly type: 'leaseLost';
  readonly policy: string;
  /** An address, or `key:` and a fingerprint. With `showKeys`, the key. */
  readonly client: string;
}

/** What the limiter tells the app. */
export type RateLimitEvent =
  | RateLimitDecisionEvent
  | RateLimitThresholdEvent
  | RateLimitLeaseLostEvent
  | { readonly type: 'storeDown'; readonly error: unknown }
  | { readonly type: 'storeUp' };

type EventType = RateLimitEvent['type'];

const decided =
  (type: RateLimitDecisionEvent['type']) =>
  (decision: Decision, route: string | undefined): RateLimitEvent => ({
    type,
    decision,
    route,
    client: labelUnder(decision.decisiveCharge),
  });

/** Makes each public event from the arguments of the limiter's own. */
const EVENTS: Record<EventType, (...args: never[]) => RateLimitEvent> = {
  allowed: decided('allowed'),
  refused: decided('refused'),
  shadowRefused: decided('shadowRefused'),
  threshold(charge: LimitCharge, share: number) {
    const event = { type: 'threshold', policy: charge.policy.name, share, client: labelUnder(charge) };
    return Object.defineProperty(event, 'key', { value: charge.key }) as RateLimitThresholdEvent;
  },
  leaseLost: (charge: LimitCharge) => ({
    type: 'leaseLost',
    policy: charge.policy.name,
    client: labelUnder(charge),
  }),
  storeDown: (error: unknown) => ({ type: 'storeDown', error }),
  storeUp: () => ({ type: 'storeUp' }),
};

/** @internal */
export const EVENT_TYPES = Object.keys(EVENTS) as EventType[];

/**
 * Returns the way to unsubscribe. Whoever comes during an outage is told of it at once.
 * @internal
 */
export function subscribe(
  { events, ledger }: Limiter,
  type: EventType,
  listener: (event: RateLimitEvent) => void,
): () => void {
  const relay = (...args: unknown[]): void => listener(EVENTS[type](...(args as never[])));
  events.on(type, relay);
  if (type === 'storeDown' && ledger.outage) relay(ledger.outage.cause);
  return () => void events.off(type, relay);
}
