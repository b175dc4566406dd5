import { Logger } from '@nestjs/common';
import { Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import { describeError } from '../core/errors.js';

/**
 * An `Observable` that catches what its subscribers throw, and logs the first such error of each. RxJS would rethrow it
 * from a timer, which ends the process.
 */
export class IsolatedObservable<T> extends Observable<T> {
  /** Makes `pipe` return an `IsolatedObservable` too, so that its subscribers' errors are also caught. */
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
