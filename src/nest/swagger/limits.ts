import { anchorText, type Period } from '../../core/calendar.js';
import type { Limit } from '../../core/policy.js';
import { type RateLimitStrategy, TRAITS } from '../../core/strategy.js';

/** An entry of an operation's `x-rate-limits`. A value that is computed for each request is `null`. */
export interface OpenApiLimit {
  readonly policy: string;
  /** The maximum. It is left out when the limit is `unlimited`. */
  readonly maxRequests?: number | null;
  /** Present if the limit only counts requests, and has no maximum. */
  readonly unlimited?: true;
  /** The length of the window. It is left out for a `period`, for `concurrency`, and for a `computedWindow`. */
  readonly windowSeconds?: number;
  /** Present if the length of the window is computed for each request. */
  readonly computedWindow?: true;
  readonly period?: Period;
  readonly timeZone?: string | null;
  /** When a period starts, in ISO 8601. With no `Z`, it is local time in `timeZone`. */
  readonly anchor?: string | null;
  readonly strategy: RateLimitStrategy;
  readonly resolutionSeconds?: number;
  readonly cost: number | null;
  /** Which outcomes count, with `'custom'` for a function. It is left out when every request counts. */
  readonly count?: 'failures' | 'successes' | 'custom';
  readonly maxWaitMs?: number;
  /** The length of the first block after a refusal. It is left out if the limit does not block. */
  readonly blockSeconds?: number;
  /** The lengths of successive blocks, if the limit has a list of them. The last one repeats. */
  readonly blockStepsSeconds?: readonly number[];
  /** Present if the limit is one of the module's `edgeLimits`. */
  readonly edge?: true;
}

/** An entry of `x-rate-limits` that has a maximum and a window of a fixed length. */
export interface OpenApiRateLimit extends OpenApiLimit {
  readonly maxRequests: number | null;
  readonly windowSeconds: number;
  readonly count?: 'failures' | 'successes';
}

/** @internal */
export function extensionOf(limit: Limit): OpenApiLimit {
  const { name, maxRequests, strategy, resolutionSeconds, cost, count, maxWaitMs, blockSeconds } = limit;
  return {
    policy: name,
    ...(maxRequests === Infinity ? { unlimited: true } : { maxRequests: constantOf(maxRequests) }),
    ...spanOf(limit),
    strategy,
    ...(resolutionSeconds && { resolutionSeconds }),
    cost: constantOf(cost),
    ...(count !== 'all' && { count: constantOf(count) ?? 'custom' }),
    ...(maxWaitMs > 0 && { maxWaitMs }),
    ...(limit.blockMs > 0 && { blockSeconds: [blockSeconds].flat()[0] }),
    ...(typeof blockSeconds !== 'number' && { blockStepsSeconds: blockSeconds }),
  };
}

function spanOf({ strategy, windowSeconds, period, timeZone = 'UTC', anchor }: Limit): Partial<OpenApiLimit> {
  if (typeof windowSeconds === 'function') return { computedWindow: true };
  if (!period) return TRAITS[strategy].holdsPlaces ? {} : { windowSeconds };
  return {
    period,
    timeZone: constantOf(timeZone),
    ...(anchor !== undefined && {
      anchor: typeof anchor === 'function' ? null : anchorText(anchor),
    }),
  };
}

function constantOf<T>(value: T): Extract<T, string | number> | null {
  return typeof value === 'function' ? null : (value as Extract<T, string | number>);
}
