import { hasComputedWindow, type Limit } from '../../../core/policy.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import { DASHBOARD_POLICY } from '../../dashboard-policy.js';
import type { DecisionCounter } from '../../decision-counter.js';
import { policyIn } from '../figures/add-up.js';
import { limitFrom } from '../figures/manual-limits.js';
import type { AllFigures } from '../figures/shared-figures.js';
import type { ClientKind } from '../views.js';

/** A limit under which a client can have a budget. */
export interface KnownLimit {
  readonly limit: Limit;
  /** The handler, for a `perRoute` budget. */
  readonly route: string | undefined;
  /** What it counts. Empty for a policy that is on no route, and that no manual check has used. */
  readonly kinds: Set<ClientKind>;
}

/** The limits that the app declares, and those that any process has met in a manual check, by scope. */
export function knownLimits(
  { limiter, table }: DecisionCounter,
  figures: AllFigures,
): Map<string, KnownLimit> {
  const byScope = new Map<string, KnownLimit>();
  const add = (limit: Limit, kinds: readonly ClientKind[], route?: string): void => {
    // A computed window has a budget for each length. The figures list those in use among the manual limits.
    if (limit.name === DASHBOARD_POLICY || hasComputedWindow(limit)) return;
    const known = byScope.get(limit.scope) ?? { limit, route, kinds: new Set() };
    for (const kind of kinds) known.kinds.add(kind);
    byScope.set(limit.scope, known);
  };
  const kindsOnRequests = (limit: Limit): ClientKind[] => {
    if (isByIp(limit)) return ['address'];
    return figures.traffic.some((each) => policyIn(each, limit.name)?.hasCountedAddress)
      ? ['address', 'key']
      : ['key'];
  };

  const { policies } = limiter;
  for (const name of policies.names) add(policies.get(name, 'the dashboard'), []);
  for (const limit of table.edgeLimits) add(limit, kindsOnRequests(limit));
  for (const { name, limits } of table.routes)
    for (const limit of limits) add(limit, kindsOnRequests(limit), limit.perRoute ? name : undefined);
  for (const manual of [...figures.traffic, ...figures.blocks].flatMap(({ manualLimits }) => manualLimits))
    add(byScope.get(manual.scope)?.limit ?? limitFrom(manual), manual.kinds);
  return byScope;
}
