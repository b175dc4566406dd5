import type { Observable } from 'rxjs';
import type { RateLimitDecision } from '../core/decision.js';
import { labelOf } from '../limiter/client.js';
import type { Decision } from '../limiter/decision.js';
import type { LimiterEvents } from '../limiter/events.js';
import { IsolatedObservable } from './isolated-observable.js';

/** A request or manual check was decided. `shadowRefused` means admitted, though a shadow limit would refuse. */
export interface RateLimitDecisionEvent {
  readonly type: 'allowed' | 'refused' | 'shadowRefused';
  readonly decision: RateLimitDecision;
  /** The handler, as in `LoginController.login`. A manual check has none. */
  readonly route: string | undefined;
  /** The client under the limit that refused, or else binds: an address, or `key:` and a fingerprint. */
  readonly client: string;
}

/** What `RateLimitService.events` emits. */
export type RateLimitEvent =
  | RateLimitDecisionEvent
  | { readonly type: 'storeDown'; readonly error: unknown }
  | { readonly type: 'storeUp' };

/** @internal */
export function observeEvents(events: LimiterEvents): Observable<RateLimitEvent> {
  return new IsolatedObservable<RateLimitEvent>((subscriber) => {
    for (const type of ['allowed', 'refused', 'shadowRefused'] as const) {
      const listener = (decision: Decision, route: string | undefined): void =>
        subscriber.next({ type, decision, route, client: labelOf(decision.decisiveCharge.client) });
      events.on(type, listener);
      subscriber.add(() => events.off(type, listener));
    }
    const onDown = (error: unknown): void => subscriber.next({ type: 'storeDown', error });
    const onUp = (): void => subscriber.next({ type: 'storeUp' });
    events.on('storeDown', onDown).on('storeUp', onUp);
    return () => events.off('storeDown', onDown).off('storeUp', onUp);
  });
}
