import { anchorText } from '../../core/calendar.js';
import type { Limit } from '../../core/policy.js';
import { takesPlace } from '../../core/strategy.js';
import { isByIp } from '../../limiter/clients/key-functions.js';
import type { Override } from '../../limiter/overrides/override.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';
import type { ClientKind, LimitView, OverrideView } from './views.js';

/**
 * Describes a limit for the page. Pass `kinds` (whether it counts addresses or keys) and `maximum` if more is known of
 * them than the limit itself says.
 */
export function viewOfLimit(
  limit: Limit,
  kinds: ReadonlySet<ClientKind> = new Set([
    isByIp(limit) || limit.name === DASHBOARD_POLICY ? 'address' : 'key',
  ]),
  maximum: number | undefined = typeof limit.maxRequests === 'number' ? limit.maxRequests : undefined,
): LimitView {
  const { name, strategy, windowSeconds, period } = limit;
  return {
    policy: name,
    strategy,
    maxRequests: maximum === undefined || maximum === Infinity ? null : maximum,
    unlimited: maximum === Infinity,
    windowSeconds: typeof windowSeconds === 'number' ? windowSeconds : null,
    period,
    terms: [describeKinds(kinds), ...termsOf(limit)].filter((term) => typeof term === 'string'),
  };
}

export function viewOfOverride(
  { policy, client, maxRequests, expiresAtMs, reason }: Override,
  nowMs: number,
): OverrideView {
  return {
    policy,
    client,
    maxRequests: maxRequests === Infinity ? null : maxRequests,
    leftMs: expiresAtMs === undefined ? null : expiresAtMs - nowMs,
    reason: reason ?? null,
  };
}

function describeKinds(kinds: ReadonlySet<ClientKind>): string {
  if (kinds.size === 0) return 'for manual checks';
  return kinds.size > 1 ? 'by key or IP' : kinds.has('key') ? 'by key' : 'by IP';
}

function termsOf(limit: Limit): unknown[] {
  const { name, cost, count, timeZone, anchor, blockSeconds, thresholds, onStoreError } = limit;

  return [
    limit.shadow && 'shadow',
    limit.period && (typeof timeZone === 'function' ? 'time zone varies' : (timeZone ?? 'UTC')),
    anchor !== undefined && (typeof anchor === 'function' ? 'start varies' : `from ${anchorText(anchor)}`),
    limit.resolutionSeconds && `in steps of ${limit.resolutionSeconds} s`,
    takesPlace(limit) && `leases of ${limit.windowMs / 1000} s`,
    cost !== 1 && (typeof cost === 'number' ? `costs ${cost}` : 'cost varies'),
    limit.perRoute && 'per route',
    count !== 'all' && `counts ${typeof count === 'function' ? 'some outcomes' : count}`,
    limit.resetOnSuccess && 'reset on success',
    limit.blockMs > 0 && `blocks for ${[blockSeconds].flat().join(' s, then ')} s`,
    limit.maxWaitMs > 0 && `waits up to ${limit.maxWaitMs / 1000} s`,
    thresholds.length > 0 &&
      `alerts at ${thresholds.map((share) => `${Number((share * 100).toFixed(2))}%`).join(', ')}`,
    limit.beforeGuards && 'before guards',
    limit.afterGuards && 'after guards',
    limit.skip && name !== DASHBOARD_POLICY && 'may be skipped',
    onStoreError !== 'local' && `${onStoreError === 'deny' ? 'refuses' : 'admits'} all in an outage`,
  ];
}
