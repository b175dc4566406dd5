import { UseGuards } from '@nestjs/common';
import type { RateLimitPolicyName } from '../core/app-types.js';
import { isBlank, toNumber } from '../core/options.js';
import type { RateLimitStrategy } from '../core/strategy.js';
import type { RateLimits } from './options.js';
import { DecoratedHandlerGuard } from './rate-limit.guard.js';
import { decorate } from './routes/metadata.js';

/** Limits a controller or handler to `maxRequests` in `windowSeconds`, in place of the limits above it. */
export function RateLimit<Text extends string = string>(
  // Once an app has declared its policies' names, a literal must be a number, or any misspelt name would pass here.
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
/** Limits a controller or handler by a named policy, by a limit written in place, or by several. */
export function RateLimit(limits?: RateLimits): ClassDecorator & MethodDecorator;
export function RateLimit(...args: unknown[]): ClassDecorator & MethodDecorator {
  const [maxRequests, windowSeconds, strategy] = args;
  const isPositional =
    args.length > 1 || typeof maxRequests === 'number' || !Number.isNaN(toNumber(maxRequests));
  // A variable that is blank is as good as unset.
  const given = isBlank(args[0]) ? undefined : args[0];
  const limits = isPositional ? { maxRequests, windowSeconds, strategy } : (given ?? 'default');
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    decorate({ limits: [limits] })(target, key!, descriptor!);
    UseGuards(DecoratedHandlerGuard)(target, key!, descriptor!);
  };
}

/** Leaves a controller or handler out of all limits, or only those named. */
export function SkipRateLimit(
  ...names: (RateLimitPolicyName | readonly RateLimitPolicyName[])[]
): ClassDecorator & MethodDecorator {
  return decorate({ skips: [names] });
}
