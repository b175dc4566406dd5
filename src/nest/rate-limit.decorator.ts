import { UseGuards } from '@nestjs/common';
import type { RateLimitPolicyName } from '../core/app-types.js';
import { isBlank, toNumber } from '../core/options.js';
import type { RateLimitStrategy } from '../core/strategy.js';
import type { RateLimits } from './options.js';
import { DecoratedHandlerGuard } from './rate-limit.guard.js';
import { decorate } from './routes/metadata.js';

/** Limits a controller or handler to `maxRequests` in `windowSeconds`, instead of its class's or module's limits. */
export function RateLimit<Text extends string = string>(
  // If the app has declared its policy names, accept a string literal only if it is numeric. Otherwise a misspelt name
  // would compile as a `maxRequests`.
  maxRequests:
    | number
    | bigint
    | undefined
    | (string extends RateLimitPolicyName
        ? string
        : string extends Text
          ? Text
          : Extract<Text, '' | 'Infinity' | `${number}` | `${number}${',' | '_'}${string}`>),
  windowSeconds?: number | bigint | string,
  strategy?: RateLimitStrategy,
): ClassDecorator & MethodDecorator;
/** Limits a controller or handler by a named policy, by an inline limit, or by several. */
export function RateLimit(limits?: RateLimits): ClassDecorator & MethodDecorator;
export function RateLimit(...args: unknown[]): ClassDecorator & MethodDecorator {
  const [maxRequests, windowSeconds, strategy] = args;
  const isPositional =
    args.length > 1 || typeof maxRequests === 'number' || !Number.isNaN(toNumber(maxRequests));
  // Treat a blank argument, such as an empty environment variable, as if it were left out.
  const given = isBlank(args[0]) ? undefined : args[0];
  const limits = isPositional ? { maxRequests, windowSeconds, strategy } : (given ?? 'default');
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    decorate({ limits: [limits] })(target, key!, descriptor!);
    UseGuards(DecoratedHandlerGuard)(target, key!, descriptor!);
  };
}

/** Exempts a controller or handler from the named policies, or from all limits if none is named. */
export function SkipRateLimit(
  ...names: (RateLimitPolicyName | readonly RateLimitPolicyName[])[]
): ClassDecorator & MethodDecorator {
  return decorate({ skips: [names] });
}
