import type { OpenApiLimit } from './limits.js';

/** A limit on one OpenAPI operation, with the extra facts that `describeLimits` needs. */
export interface DescribedLimit extends OpenApiLimit {
  readonly hasSkip: boolean;
  /** Whether the limit's `skip` function may exempt some of this operation's requests. */
  readonly maySkipHere: boolean;
  /** Whether the handler seems to call `settle`, so that its cost is only an estimate. */
  readonly maySettle: boolean;
}

/** Describes the limits as a Markdown list, for an operation's description. */
export function describeLimits(limits: readonly DescribedLimit[]): string {
  return ['**Rate limits**', '', ...limits.map((limit) => `- ${describeLimit(limit)}`)].join('\n');
}

function describeLimit(limit: DescribedLimit): string {
  const { policy, cost, count, resolutionSeconds, maxWaitMs, blockSeconds, blockStepsSeconds } = limit;
  const blocks = blockStepsSeconds ?? (blockSeconds ? [blockSeconds] : []);
  return [
    `${budgetOf(limit)} ${spanOf(limit)} (${escapeMarkdown(policy)}).`,
    limit.edge && (limit.hasSkip ? 'Other paths share this budget.' : 'Every request to this server counts.'),
    limit.maySkipHere && 'Some requests may be exempt.',
    limit.period && startOf(limit),
    resolutionSeconds && `A request may count for up to ${duration(resolutionSeconds)} longer.`,
    cost !== 1 && costOf(limit),
    count &&
      (count === 'custom' ? 'Whether a request counts depends on its outcome.' : `Only ${count} count.`),
    maxWaitMs && `A request waits up to ${duration(maxWaitMs / 1000)} for room.`,
    blocks.length > 0 && `Going over blocks the client for ${blocks.map(duration).join(', then ')}.`,
  ]
    .filter(Boolean)
    .join(' ');
}

function costOf({ cost, maySettle }: DescribedLimit): string {
  if (cost === null) return 'The cost depends on the request.';
  return maySettle
    ? `A request needs ${cost} to start, and that estimate may then be corrected to its true cost.`
    : `A request costs ${cost}.`;
}

function budgetOf({ maxRequests, cost }: OpenApiLimit): string {
  const unit = cost === 1 ? 'request' : 'unit';
  if (maxRequests === undefined) return `Unlimited ${unit}s`;
  return maxRequests === null ? `A varying number of ${unit}s` : quantity(maxRequests, unit);
}

function spanOf({ period, windowSeconds, computedWindow }: OpenApiLimit): string {
  if (period) return `per ${period}`;
  if (computedWindow) return 'per window, whose length varies';
  return windowSeconds ? `per ${duration(windowSeconds).replace(/^1 /, '')}` : 'at a time';
}

const FIRST_DAYS = { day: '', week: ' on Monday', month: ' on the 1st', year: ' on 1 January' };

function startOf({ period, anchor, timeZone }: OpenApiLimit): string {
  const zone = timeZone ? escapeMarkdown(timeZone) : "the client's time zone";
  if (anchor === undefined) return `It starts over at midnight${FIRST_DAYS[period!]}, in ${zone}.`;
  return `Each ${period} is counted from ${anchor ?? "the client's own start date"}, in ${zone}.`;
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
