import type { Limit } from '../../core/policy.js';
import type { RateLimitStrategy } from '../../core/strategy.js';

/** An entry of an operation's `x-rate-limits`. A number that is computed for each request is `null`. */
export interface OpenApiRateLimit {
  readonly policy: string;
  readonly maxRequests: number | null;
  readonly windowSeconds: number;
  readonly strategy: RateLimitStrategy;
  readonly cost: number | null;
  /** Left out when every request counts. */
  readonly count?: 'failures' | 'successes';
  /** Left out when a refusal starts no block. */
  readonly blockSeconds?: number;
}

/** @internal */
export function extensionOf(limit: Limit): OpenApiRateLimit {
  const { name, maxRequests, windowSeconds, strategy, cost, count, blockSeconds } = limit;
  return {
    policy: name,
    maxRequests: typeof maxRequests === 'number' ? maxRequests : null,
    windowSeconds,
    strategy,
    cost: typeof cost === 'number' ? cost : null,
    ...(typeof count === 'string' && count !== 'all' && { count }),
    ...(limit.blockMs > 0 && { blockSeconds: [blockSeconds].flat()[0] }),
  };
}

/**
 * The limits as Markdown, for an operation's description.
 * @internal
 */
export function describeLimits(limits: readonly Limit[]): string {
  return ['**Rate limits**', '', ...limits.map((limit) => `- ${describeLimit(extensionOf(limit))}`)].join(
    '\n',
  );
}

function describeLimit({
  policy,
  maxRequests,
  windowSeconds,
  cost,
  count,
  blockSeconds,
}: OpenApiRateLimit): string {
  const unit = cost === 1 ? 'request' : 'unit';
  const budget = maxRequests === null ? `A varying number of ${unit}s` : quantity(maxRequests, unit);
  return [
    `${budget} per ${duration(windowSeconds).replace(/^1 /, '')} (${escapeMarkdown(policy)}).`,
    cost !== 1 && (cost === null ? 'The cost depends on the request.' : `A request costs ${cost}.`),
    count && `Only ${count} count.`,
    blockSeconds && `Going over blocks the client for ${duration(blockSeconds)}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

const UNITS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
] as const;

function duration(seconds: number): string {
  const [unit, size] = UNITS.find(([, length]) => seconds % length === 0) ?? ['second', 1];
  return quantity(seconds / size, unit);
}

function quantity(amount: number, unit: string): string {
  return `${amount.toLocaleString('en-US')} ${unit}${amount === 1 ? '' : 's'}`;
}

function escapeMarkdown(text: string): string {
  return text.replace(/[\\`*_[\]<>&~]/g, '\\$&').replace(/\s+/g, ' ');
}
