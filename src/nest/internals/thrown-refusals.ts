import { isPromise } from 'node:util/types';
import type { ArgumentsHost, Type } from '@nestjs/common';
import { from, mergeMap } from 'rxjs';
import type { Method, Wrapper } from './wrappers.js';

// Wraps the methods by which Nest hands errors to exception filters, and the default filters. A refusal from
// `enforce()` gets its headers and its transport's error format there, because `enforce()` does not know which call it
// serves. Other errors pass untouched.
//
// Nest has no public hook for this: a filter of ours would hide the error from the app's filters or be hidden by them,
// and an interceptor or async context would slow every call.

/** The steps that remain to be done for a thrown refusal when it reaches the exception filters. */
export interface ThrownRefusal {
  /** Runs before the app's exception filters, for example to write the rate limit headers. */
  beforeFilters?(host: ArgumentsHost): void;
  /** Outside HTTP, returns the error to send if no filter answers. Unset if the refusal already has the right form. */
  translate?(host: ArgumentsHost): Promise<Error>;
  /** In GraphQL, returns the error that a filter with a bare `@Catch()` gets instead of the refusal. */
  readonly forCatchAll?: (refusal: Error) => Error;
  /** In a microservice, the error that an exception filter threw while it handled this refusal. */
  filterError?: unknown;
}

/** One of Nest's exception handlers. `filters` are the app's filters for a route, and `catch` is the default filter. */
interface Handler {
  readonly filters?: readonly { readonly exceptionMetatypes?: readonly Type[] }[];
  catch(error: Error, host: ArgumentsHost): unknown;
}

type ErrorMethod = Method<[error: Error, host: ArgumentsHost], unknown, Handler>;

const refusals = new WeakMap<object, ThrownRefusal>();

export function markThrown(error: Error, refusal: ThrownRefusal): Error {
  // `Object()` keeps this from throwing if an `exceptionFactory` returned a string, which cannot be a WeakMap key.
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
      // If a filter throws or returns the error that it was given, hand the GraphQL server the refusal in its GraphQL
      // form.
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
        // If a filter rethrows the refusal, pass it to the default filter. Nest would otherwise answer with an internal
        // error.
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

/**
 * Wraps a default filter so that it gets a refusal in its transport's form. Translating is async, and `defer` waits for
 * it as a promise or an observable, whichever the filter's caller expects.
 */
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

/**
 * Whether Nest will give this error to a bare `@Catch()` filter. It picks the first that names the error's class or
 * none.
 */
function goesToCatchAll({ filters }: Handler, error: Error): boolean {
  const chosen = filters?.find(
    ({ exceptionMetatypes: types = [] }) => types.length === 0 || types.some((type) => error instanceof type),
  );
  return chosen?.exceptionMetatypes?.length === 0;
}
