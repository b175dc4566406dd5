import { isPromise } from 'node:util/types';
import type { ArgumentsHost, Type } from '@nestjs/common';
import { from, mergeMap } from 'rxjs';
import type { Method, Wrapper } from './wrappers.js';

// `enforce()` does not know which call it serves, and Nest has no public hook around an app's exception
// filters: a filter of ours would hide the error from the app's, or be hidden by them, and an interceptor
// or async context would slow every call. So these wrap the methods that hand errors to filters, and the
// default filters. Errors that are not refusals pass untouched.

/** What is left to do for a refusal when it reaches the exception filters. */
export interface ThrownRefusal {
  /** Runs before the app's filters. */
  beforeFilters?(host: ArgumentsHost): void;
  /** Outside HTTP, gives the error that the client gets if no filter answers. Unset if the refusal is that error. */
  translate?(host: ArgumentsHost): Promise<Error>;
  /** In GraphQL, gives the error that a filter with a bare `@Catch()` gets in place of the refusal. */
  readonly forCatchAll?: (refusal: Error) => Error;
  /** In a microservice, set to what a filter threw instead of answering. */
  filterError?: unknown;
}

/** One of Nest's exception handlers, which holds a handler's filters and is itself the default filter. */
interface Handler {
  readonly filters?: readonly { readonly exceptionMetatypes?: readonly Type[] }[];
  catch(error: Error, host: ArgumentsHost): unknown;
}

type ErrorMethod = Method<[error: Error, host: ArgumentsHost], unknown, Handler>;

const refusals = new WeakMap<object, ThrownRefusal>();

export function markThrown(error: Error, refusal: ThrownRefusal): Error {
  // An `exceptionFactory` in plain JavaScript may return a string, which cannot be a key.
  refusals.set(Object(error), refusal);
  return error;
}

/** What a microservice's exception filter threw when it was given this refusal, if anything. */
export function filterErrorOf(refusal: Error): unknown {
  return refusals.get(refusal)?.filterError;
}

export const HTTP_ERRORS: Wrapper<ErrorMethod> = {
  className: 'ExceptionsHandler',
  methodName: 'next',
  loss: 'A refusal from enforce() will have no Retry-After or rate limit headers.',
  wrap: runBeforeFilters,
};

export const GRAPHQL_ERRORS: Wrapper<ErrorMethod> = {
  className: 'ExternalExceptionsHandler',
  methodName: 'next',
  loss: 'In GraphQL, a refusal from enforce() will have no headers, and not the code RATE_LIMITED.',
  wrap: (next) =>
    function (error, host, ...rest) {
      const refusal = refusals.get(error);
      if (!refusal) return next.call(this, error, host, ...rest);
      refusal.beforeFilters?.(host);
      const given = refusal.forCatchAll && goesToCatchAll(this, error) ? refusal.forCatchAll(error) : error;
      // A filter that throws or returns the error it was given has left the answer to the GraphQL server.
      const restore = async (outcome: unknown): Promise<unknown> =>
        outcome === given ? (refusal.translate?.(host) ?? error) : outcome;
      const runFilters = async (): Promise<unknown> => next.call(this, given, host, ...rest);
      return runFilters().then(restore, async (thrown) => Promise.reject(await restore(thrown)));
    },
};

export const WS_ERRORS: readonly Wrapper<ErrorMethod>[] = [
  {
    className: 'WsExceptionsHandler',
    methodName: 'handle',
    loss: "In a gateway, a filter that catches everything, such as Sentry's, may take a refusal from enforce() for an internal error.",
    wrap: runBeforeFilters,
  },
  {
    className: 'BaseWsExceptionFilter',
    methodName: 'catch',
    loss: 'In a gateway, a refusal from enforce() will reach its client as an internal error.',
    wrap: (original) => translateFirst(original, (translated, report) => translated.then(report)),
  },
];

export const RPC_ERRORS: readonly Wrapper<ErrorMethod>[] = [
  {
    className: 'RpcExceptionsHandler',
    methodName: 'handle',
    loss: 'In a microservice, a refusal that a filter rethrows will be an internal error, and a Kafka event that enforce() refuses will be retried for ever.',
    wrap: (handle) =>
      function (error, host, ...rest) {
        const refusal = refusals.get(error);
        if (!refusal) return handle.call(this, error, host, ...rest);
        refusal.beforeFilters?.(host);
        // Nest answers a filter that throws with an internal error, so a rethrown refusal goes to the default filter.
        const recover = (thrown: unknown): unknown => {
          if (thrown === error) return this.catch(error, host);
          refusal.filterError = thrown;
          throw thrown;
        };
        try {
          const answer = handle.call(this, error, host, ...rest);
          return isPromise(answer) ? answer.catch(recover) : answer;
        } catch (thrown) {
          return recover(thrown);
        }
      },
  },
  {
    className: 'BaseRpcExceptionFilter',
    methodName: 'catch',
    loss: 'In a microservice, a refusal from enforce() will reach its client as an internal error.',
    wrap: (original) =>
      translateFirst(original, (translated, report) =>
        from(translated).pipe(mergeMap((error) => report(error) as Promise<never>)),
      ),
  },
];

function runBeforeFilters(original: ErrorMethod): ErrorMethod {
  return function (error, host, ...rest) {
    refusals.get(error)?.beforeFilters?.(host);
    return original.call(this, error, host, ...rest);
  };
}

/** Gives a default filter the translated refusal. `defer` waits for it in the form that the filter's caller expects. */
function translateFirst(
  original: ErrorMethod,
  defer: (translated: Promise<Error>, report: (error: Error) => unknown) => unknown,
): ErrorMethod {
  return function (thrown, host, ...rest) {
    const report = (error: Error): unknown => original.call(this, error, host, ...rest);
    const translated = refusals.get(thrown)?.translate?.(host);
    return translated ? defer(translated, report) : report(thrown);
  };
}

/** Nest gives an error to the first filter that names its class, or that names no class. */
function goesToCatchAll({ filters }: Handler, error: Error): boolean {
  const chosen = filters?.find(
    ({ exceptionMetatypes: types = [] }) => types.length === 0 || types.some((type) => error instanceof type),
  );
  return chosen?.exceptionMetatypes?.length === 0;
}
