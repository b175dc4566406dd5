import { ForbiddenException } from '@nestjs/common';
import { isObservable, tap } from 'rxjs';
import { type Lifetime, lifetimeOf } from '../stages/lifetime.js';
import { install, type Method, type Wrapper } from './wrappers.js';

type TryActivate = Method<[unknown, args: unknown[], unknown, unknown, type: string], Promise<boolean>>;
type Intercept = Method<
  [unknown, args: unknown[], unknown, unknown, handler: Method<[], Promise<unknown>>, type: string],
  Promise<unknown>
>;

/**
 * Wraps Nest's `GuardsConsumer` and `InterceptorsConsumer`, to tell each `Lifetime` three things that no guard or
 * interceptor can see: another guard refused the call, another interceptor answered it, or its handler is still running
 * after an interceptor gave up. Calls with no `Lifetime` are not affected.
 */
export function watchCallPipeline(): Promise<void> {
  return install(GUARDS, HANDLERS);
}

export const GUARDS: Wrapper<TryActivate> = {
  className: 'GuardsConsumer',
  methodName: 'tryActivate',
  loss: 'Outside HTTP, a call that a guard turns away will not give back its concurrency place.',
  wrap: (tryActivate) =>
    function (...parameters) {
      const [, args, , , type] = parameters;
      const verdict = tryActivate.apply(this, parameters);
      // An HTTP call needs nothing here, because `Lifetime` follows its response.
      if (type === 'http') return verdict;
      const turnAway = (error: unknown): void => lifetimeOf(args, type)?.fail('turnedAway', error);
      Promise.resolve(verdict).then((passes) => passes || turnAway(new ForbiddenException()), turnAway);
      return verdict;
    },
};

export const HANDLERS: Wrapper<Intercept> = {
  className: 'InterceptorsConsumer',
  methodName: 'intercept',
  loss:
    'Outside HTTP, concurrency places will not be given back, and count and resetOnSuccess will not work. ' +
    'Over HTTP, a place may be given back while its handler still runs.',
  wrap: (intercept) =>
    function (...parameters) {
      const [, args, , , handler, type] = parameters;
      const lifetime = lifetimeOf(args, type);
      if (!lifetime) return intercept.apply(this, parameters);
      parameters[4] = async function (...handlerParameters) {
        if (lifetime.hasLostPlaces) throw new ForbiddenException('The client left before its turn came.');
        // Note that the handler ran. `outcomeInterceptor` normally has, but Nest runs no interceptors on some handlers.
        if (type !== 'http') lifetime.handlerEnding ??= { type: 'unknown' };
        const endWork = lifetime.beginWork();
        try {
          return await handler.apply(this, handlerParameters);
        } finally {
          endWork();
        }
      };
      const answer = intercept.apply(this, parameters);
      return type === 'http' ? answer : watchAnswer(answer, lifetime);
    },
};

/** Ends the lifetime when the answer, which may be a stream, has completed or failed. */
async function watchAnswer(answer: Promise<unknown>, lifetime: Lifetime): Promise<unknown> {
  const next = (answered: unknown): void => {
    // In GraphQL, an interceptor can fail a call by returning an error.
    if (answered instanceof Error) lifetime.handlerEnding ??= { type: 'failed', error: answered };
  };
  const complete = (): void => lifetime.succeed();
  const error = (cause: unknown): void => lifetime.fail('failed', cause);
  Promise.resolve(answer).catch(error);
  const value = await answer;
  if (isObservable(value))
    return value.pipe(tap({ next, complete, error, unsubscribe: () => lifetime.abort() }));
  complete();
  return value;
}
