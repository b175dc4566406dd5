import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, type Observable, tap } from 'rxjs';
import { lifetimeOf } from './lifetime.js';

/** Records in the call's `Lifetime` how its handler ended. It is bound only to handlers whose limits need to know. */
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
          // Record the outcome at each value, because an outer interceptor may take the first and never wait for
          // completion.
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
