import { ForbiddenException } from '@nestjs/common';
import { isObservable, tap } from 'rxjs';
import { type Lifetime, lifetimeOf } from '../stages/lifetime.js';

/** The two methods through which Nest runs every call, on every transport. */
type TryActivate = (
  ...parameters: [unknown, args: unknown[], unknown, unknown, type: string]
) => Promise<boolean>;
type Intercept = (
  ...parameters: [unknown, args: unknown[], unknown, unknown, handler: () => Promise<unknown>, type: string]
) => Promise<unknown>;

let watching: Promise<void> | undefined;

/**
 * Tells each `Lifetime` what no guard or interceptor is told: that a guard turned its call away, that another
 * interceptor answered it, and that its handler is still at work after an interceptor gave up on it. Without
 * that, a concurrency place would be kept for ever, or freed too soon. Other calls pass untouched.
 */
export function watchCallPipeline(): Promise<void> {
  return (watching ??= Promise.all([
    import('@nestjs/core/guards/guards-consumer.js'),
    import('@nestjs/core/interceptors/interceptors-consumer.js'),
  ]).then(([{ GuardsConsumer }, { InterceptorsConsumer }]) => {
    watchGuards(GuardsConsumer.prototype as { tryActivate: TryActivate });
    watchHandlers(InterceptorsConsumer.prototype as { intercept: Intercept });
  }));
}

function watchGuards(consumer: { tryActivate: TryActivate }): void {
  const { tryActivate } = consumer;
  consumer.tryActivate = function (guards, args, instance, callback, type) {
    const verdict = tryActivate.call(this, guards, args, instance, callback, type);
    // An HTTP response tells for itself.
    if (type === 'http') return verdict;
    const turnAway = (error: unknown): void => lifetimeOf(args, type)?.fail('turnedAway', error);
    verdict.then((passes) => passes || turnAway(new ForbiddenException()), turnAway);
    return verdict;
  };
}

function watchHandlers(consumer: { intercept: Intercept }): void {
  const { intercept } = consumer;
  consumer.intercept = function (interceptors, args, instance, callback, handler, type) {
    const lifetime = lifetimeOf(args, type);
    if (!lifetime) return intercept.call(this, interceptors, args, instance, callback, handler, type);
    const run = async (): Promise<unknown> => {
      if (lifetime.hasLostPlaces) throw new ForbiddenException('The client left before its turn came.');
      // `outcomeInterceptor` has set this, unless Nest runs no interceptors for this handler.
      if (type !== 'http') lifetime.handlerEnding ??= { type: 'unknown' };
      const endWork = lifetime.beginWork();
      return handler().finally(endWork);
    };
    const answer = intercept.call(this, interceptors, args, instance, callback, run, type);
    return type === 'http' ? answer : watchAnswer(answer, lifetime);
  };
}

async function watchAnswer(answer: Promise<unknown>, lifetime: Lifetime): Promise<unknown> {
  const complete = (): void => lifetime.succeed();
  const error = (cause: unknown): void => lifetime.fail('failed', cause);
  answer.catch(error);
  const value = await answer;
  const next = (answered: unknown): void => {
    // In GraphQL, an interceptor can fail a call by returning an error.
    if (answered instanceof Error) lifetime.handlerEnding ??= { type: 'failed', error: answered };
  };
  if (isObservable(value))
    return value.pipe(tap({ next, complete, error, unsubscribe: () => lifetime.abort() }));
  complete();
  return value;
}
