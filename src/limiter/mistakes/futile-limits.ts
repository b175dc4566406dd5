import type { Limit } from '../../core/policy.js';

/** Returns a warning for each limit whose fields are valid one by one, but cannot work together. */
export function futileLimits(limits: readonly Limit[]): string[] {
  return limits.flatMap((limit) => {
    const flaw = flawOf(limit, limits);
    return flaw ? `The policy ${JSON.stringify(limit.name)} ${flaw}` : [];
  });
}

function flawOf(limit: Limit, all: readonly Limit[]): string | undefined {
  const { maxRequests, cost, thresholds, count, resetOnSuccess } = limit;
  // Limits that inherit `thresholds` share one array. Do not warn if another limit with that array can fire them.
  const firesElsewhere = (other: Limit): boolean =>
    other.thresholds === thresholds && other.maxRequests !== Infinity;
  if (maxRequests === Infinity && thresholds.length > 0 && !all.some(firesElsewhere))
    return (
      'has thresholds that never fire, because they are shares of maxRequests, which is Infinity. ' +
      'To be alerted without refusing anyone, give it a finite maxRequests and shadow: true.'
    );
  if (typeof maxRequests === 'number' && typeof cost === 'number' && maxRequests > 0 && cost > maxRequests)
    return (
      `has no room for any request, because its cost of ${cost} is above its maxRequests of ${maxRequests}. ` +
      'Lower the cost, or raise maxRequests.'
    );
  if (count === 'successes' && resetOnSuccess)
    return (
      "never fills, because count: 'successes' refunds each failure, and resetOnSuccess clears each success. " +
      "Use count: 'failures', or leave out resetOnSuccess."
    );
  return undefined;
}
