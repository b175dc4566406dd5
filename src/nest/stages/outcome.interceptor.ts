import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, type Observable, tap } from 'rxjs';
import { lifetimeOf } from './lifetime.js';

/** Bound at start-up to the handlers whose limits need to know how a call ends, and to no others. */
export const outcomeInterceptor: NestInterceptor = {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const lifetime = lifetimeOf(context.getArgs(), context.getType());
    if (!lifetime) return next.handle();
    return defer(() => {
      let returnedError: Error | undefined;
      const recordAnswer = (): void => {
        lifetime.handlerEnding = { type: returnedError ? 'failed' : 'succeeded', error: returnedError };
      };
      lifetime.handlerEnding = { type: 'aborted' };
      return next.handle().pipe(
        tap({
          // An outer interceptor may take the first value, and never wait for the end.
          next(value) {
            // A GraphQL resolver can fail by returning its error.
            if (value instanceof Error) returnedError = value;
            recordAnswer();
          },
          complete: recordAnswer,
          error(error: unknown) {
            lifetime.handlerEnding = { type: 'failed', error };
          },
          finalize: lifetime.beginWork(),
        }),
      );
    });
  },
};
