import type { Observable } from 'rxjs';
import type { Limiter } from '../limiter/limiter.js';
import { EVENT_TYPES, type RateLimitEvent, subscribe } from '../limiter/reporting/subscriptions.js';
import { IsolatedObservable } from './isolated-observable.js';

export function observeEvents(limiter: Limiter): Observable<RateLimitEvent> {
  return new IsolatedObservable<RateLimitEvent>((subscriber) => {
    for (const type of EVENT_TYPES)
      subscriber.add(subscribe(limiter, type, (event) => subscriber.next(event)));
  });
}
