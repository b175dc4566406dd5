import type { ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { type Observable, tap } from 'rxjs';

/** How a call ended. One that was aborted, or never reached its handler and did not fail, has no outcome. */
export type CallOutcome = 'success' | 'failure';

interface Watch {
  entered: boolean;
  /** Tells how the handler ended. */
  readonly handled: (outcome: CallOutcome) => void;
}

const watches = new WeakMap<object, Watch>();

/** Guards and interceptors get different contexts. These objects are the same in both. */
function callOf(context: ExecutionContext): object {
  return context.getType() === 'http' ? context.getArgByIndex(0) : context.getArgs();
}

/** Calls `listener` with the outcome of a call to a handler that has `outcomeInterceptor`. */
export function watchOutcome(context: ExecutionContext, listener: (outcome: CallOutcome) => void): void {
  if (context.getType() !== 'http') {
    watches.set(callOf(context), { entered: false, handled: listener });
    return;
  }
  // Over HTTP it takes both the handler and the status: a filter may turn a throw into a redirect.
  let handled!: Watch['handled'];
  const handlerOutcome = new Promise<CallOutcome>((resolve) => (handled = resolve));
  const watch = { entered: false, handled };
  watches.set(callOf(context), watch);

  const reply = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  const response = reply.raw ?? reply;
  if (response.destroyed) return;
  finished(response, (aborted) => {
    if (aborted) return;
    if (response.statusCode >= 400) listener('failure');
    else if (watch.entered) void handlerOutcome.then(listener);
  });
}

/** Bound at start-up to the handlers whose limits count outcomes, and to no others. */
export const outcomeInterceptor: NestInterceptor = {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const watch = watches.get(callOf(context));
    if (!watch) return next.handle();
    watch.entered = true;
    let outcome: CallOutcome = 'success';
    return next.handle().pipe(
      tap({
        next(value) {
          // A GraphQL resolver can fail by returning its error.
          if (value instanceof Error) outcome = 'failure';
        },
        complete: () => watch.handled(outcome),
        error: () => watch.handled('failure'),
      }),
    );
  },
};
