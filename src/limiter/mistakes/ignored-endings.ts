import type { Limit } from '../../core/policy.js';
import type { PolicyRegistry } from '../policies/policy-registry.js';

/**
 * Returns warnings if a limit in a manual check has `count` or `resetOnSuccess`, and no route uses it. Those
 * fields depend on how a request ends, which the limiter does not see for a manual check.
 */
export function ignoredEndings(limit: Limit, policies: PolicyRegistry, location: string): string[] {
  if (policies.routeLimitsNamed(limit.name).length > 0) return [];
  // If routes use the `default` policy, a value inherited from it was meant for them, so do not warn of that value.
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
