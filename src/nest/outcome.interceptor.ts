import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { type Observable, tap } from 'rxjs';
import type { Ending } from '../limiter/ending.js';

interface Handling {
  hasBegun: boolean;
  /** Tells how the handler ended. */
  readonly end: (ending: Ending) => void;
}

const handlings = new WeakMap<object, Handling>();

/** Guards and interceptors get different contexts. These objects are the same in both. */
function callOf(context: ExecutionContext): object {
  return context.getType() === 'http' ? context.getArgByIndex(0) : context.getArgs();
}

/** Calls `listener` when a call ends. Only `outcomeInterceptor` can tell that it reached its handler. */
export function watchEnding(context: ExecutionContext, listener: (ending: Ending) => void): void {
  if (context.getType() !== 'http') {
    handlings.set(callOf(context), { hasBegun: false, end: listener });
    return;
  }
  // Over HTTP it takes both the handler and the status: a filter may turn a throw into a redirect.
  let end!: Handling['end'];
  const handled = new Promise<Ending>((resolve) => (end = resolve));
  const handling = { hasBegun: false, end };
  handlings.set(callOf(context), handling);

  const reply = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  const response = reply.raw ?? reply;
  finished(response, (aborted) => {
    const status = response.statusCode;
    if (!handling.hasBegun) return listener(aborted ? { type: 'aborted' } : { type: 'turnedAway', status });
    void handled.then(({ type, error }) =>
      listener(aborted ? { type: 'aborted' } : { type: status >= 400 ? 'failed' : type, status, error }),
    );
  });
}

/** Bound at start-up to the handlers whose limits need to know how a call ends, and to no others. */
export const outcomeInterceptor: NestInterceptor = {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const handling = handlings.get(callOf(context));
    if (!handling) return next.handle();
    handling.hasBegun = true;
    let ending: Ending = { type: 'succeeded' };
    return next.handle().pipe(
      tap({
        next(value) {
          // A GraphQL resolver can fail by returning its error.
          if (value instanceof Error) ending = { type: 'failed', error: value };
        },
        complete: () => handling.end(ending),
        error: (error: unknown) => handling.end({ type: 'failed', error }),
        unsubscribe: () => handling.end({ type: 'aborted' }),
      }),
    );
  },
};
