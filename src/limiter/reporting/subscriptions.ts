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
  /**
   * The client, as the limit that refused (or else the tightest limit) identifies it: an address, a key's
   * fingerprint, or with `showKeys` the key.
   */
  readonly client: string;
}

/**
 * A budget has reached one of its policy's `thresholds`. The threshold 1 also fires when the client is first
 * refused for lack of budget, even if a few units are left.
 */
export interface RateLimitThresholdEvent {
  readonly type: 'threshold';
  readonly policy: string;
  /** The threshold, as a share of the maximum. */
  readonly share: number;
  /** The client's address, or `key:` and a fingerprint of its key. With `showKeys`, it is the key itself. */
  readonly client: string;
  /**
   * The client's key, or its address if it has no key. It is not enumerable, so logging the event does not show
   * it.
   */
  readonly key: string | number;
}

/**
 * The lease on a place under a `concurrency` limit lapsed while in use, so another call may have taken that
 * place.
 */
export interface RateLimitLeaseLostEvent {
  readonly type: 'leaseLost';
  readonly policy: string;
  /** The client's address, or `key:` and a fingerprint of its key. With `showKeys`, it is the key itself. */
  readonly client: string;
}

/** Any of the events that the app can subscribe to. */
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

/**
 * For each type of public event, a function that builds it from the arguments of the internal event of that
 * name.
 */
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
 * Calls `listener` with each public event of this type, and returns a function that unsubscribes. A `storeDown`
 * listener that is added during an outage is called at once.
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
