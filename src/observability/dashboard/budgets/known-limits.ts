import { hasComputedWindow, type Limit, limitWithWindow } from '../../../core/policy.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import { DASHBOARD_POLICY } from '../../dashboard-policy.js';
import { policyIn } from '../figures/add-up.js';
import type { ManualLimit } from '../figures/figures.js';
import { limitFrom } from '../figures/manual-limits.js';
import type { AllFigures } from '../figures/shared-figures.js';
import type { LimiterPort } from '../limiter-port.js';
import type { ClientKind } from '../views.js';

/** A limit under which a client can have a budget. */
export interface KnownLimit {
  /**
   * The policy as it was defined. If every route that uses it changes its maximum or key, the first route's version.
   */
  limit: Limit;
  /** The name of the handler, if the policy is `perRoute`. */
  route: string | undefined;
  /** Whether it counts addresses, keys or both. Empty if no route or manual check uses the policy. */
  readonly kinds: Set<ClientKind>;
  /** Each use of the policy on a route or at the edge, with the limit as it applies there. */
  readonly uses: { readonly route: string | undefined; readonly limit: Limit }[];
  /** Whether a manual check has used this limit with a key. */
  hasManualKeys: boolean;
}

/** Returns, by scope, the limits that the app declares and those that any process has used in a manual check. */
export function knownLimits(
  { declaredLimits, table }: LimiterPort,
  figures: AllFigures,
): Map<string, KnownLimit> {
  const byScope = new Map<string, KnownLimit>();
  const add = (limit: Limit, kinds: readonly ClientKind[]): KnownLimit => {
    const fresh = { limit, route: undefined, kinds: new Set<ClientKind>(), uses: [], hasManualKeys: false };
    const known = byScope.get(limit.scope) ?? fresh;
    for (const kind of kinds) known.kinds.add(kind);
    if (limit.name !== DASHBOARD_POLICY) byScope.set(limit.scope, known);
    return known;
  };
  const addUse = (limit: Limit, route?: string): void => {
    const hasKeyless = figures.traffic.some((each) => policyIn(each, limit.name)?.hasCountedAddress);
    const known = add(limit, isByIp(limit) ? ['address'] : hasKeyless ? ['address', 'key'] : ['key']);
    known.uses.push({ route, limit });
    if (limit.perRoute) known.route = route;
  };

  for (const limit of declaredLimits) add(limit, []);
  for (const limit of table.edgeLimits) addUse(limit);
  for (const { name, limits } of table.routes) for (const limit of limits) addUse(limit, name);
  for (const known of byScope.values()) {
    const { limit: defined, uses } = known;
    const isAsDefined = ({ limit }: (typeof uses)[number]): boolean =>
      limit.maxRequests === defined.maxRequests && limit.keyFunction === defined.keyFunction;
    if (uses.length > 0 && !uses.some(isAsDefined)) known.limit = uses[0].limit;
  }
  const computedWindows = [...byScope.values()].filter(({ limit }) => hasComputedWindow(limit));
  for (const manual of [...figures.traffic, ...figures.blocks].flatMap(({ manualLimits }) => manualLimits)) {
    const length = oneLengthOf(computedWindows, manual);
    if (length && !byScope.has(manual.scope)) byScope.set(manual.scope, length);
    const known = add(byScope.get(manual.scope)?.limit ?? limitFrom(manual), manual.kinds);
    known.hasManualKeys ||= manual.kinds.includes('key') && !length?.uses.length;
  }
  return byScope;
}

/**
 * If `manual` is one window length of a policy with a computed window, returns that policy with this length. The shared
 * figures list such lengths as manual limits, without the policy's functions.
 */
function oneLengthOf(computedWindows: readonly KnownLimit[], manual: ManualLimit): KnownLimit | undefined {
  return computedWindows
    .filter(({ limit }) => limit.name === manual.name)
    .map((known) => ({ ...known, limit: limitWithWindow(known.limit, limitFrom(manual).windowMs / 1000) }))
    .find(({ limit }) => limit.scope === manual.scope);
}
