import { Logger } from '@nestjs/common';
import { Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import type { RateLimitDecision } from '../core/decision.js';
import { describeError } from '../core/errors.js';
import { labelOf } from '../limiter/client.js';
import type { Decision } from '../limiter/decision.js';
import type { LimiterEvents } from '../limiter/events.js';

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

/** RxJS rethrows a subscriber's error from a timer, which ends the process. This logs it, once, instead. */
class IsolatedObservable<T> extends Observable<T> {
  /** Keeps the isolation through `pipe`. */
  override lift<R>(operator?: Operator<T, R>): Observable<R> {
    return Object.assign(new IsolatedObservable<R>(), { source: this, operator });
  }

  override subscribe(
    consumer?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (consumer instanceof Subscriber) return super.subscribe(consumer);
    const observer =
      typeof consumer === 'object' && consumer ? consumer : { next: consumer, error, complete };
    let reported = false;
    const report = (cause: unknown): void => {
      if (!reported) new Logger('RateLimit').error(`A subscriber to events threw: ${describeError(cause)}`);
      reported = true;
    };
    const isolate = async (call: () => unknown): Promise<unknown> => call();
    return super.subscribe({
      next: (value) => void isolate(() => observer.next?.(value)).catch(report),
      error: (cause) =>
        void isolate(() => (observer.error ? observer.error(cause) : report(cause))).catch(report),
      complete: () => void isolate(() => observer.complete?.()).catch(report),
    });
  }
}
