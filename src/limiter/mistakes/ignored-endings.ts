import type { Limit } from '../../core/policy.js';
import type { PolicyRegistry } from '../policies/policy-registry.js';

/**
 * Warns of `count` or `resetOnSuccess` on a limit that a manual check uses and no route does. Nothing tells how
 * the work behind a manual check ended, so there they have no effect.
 */
export function ignoredEndings(limit: Limit, policies: PolicyRegistry, location: string): string[] {
  if (policies.routeLimitsNamed(limit.name).length > 0) return [];
  // A field that is only inherited from the top level was meant for the routes that use it.
  const inherited = policies.routeLimitsNamed('default').length > 0 && policies.get('default', location);
  const fields = [
    ['count', limit.count !== 'all', 'refund(decision) for a call that should not count'],
    ['resetOnSuccess', limit.resetOnSuccess, 'reset() after a success'],
  ] as const;
  return fields
    .filter(([field, isSet]) => isSet && !(inherited && inherited[field] === limit[field]))
    .map(
      ([field, , fix]) =>
        `${field} of the policy ${JSON.stringify(limit.name)} has no effect on consume() or enforce(), and no route ` +
        `uses that policy. Put it on the route with @RateLimit(), or call ${fix}.`,
    );
}
