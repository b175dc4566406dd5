import { invalid } from '../../core/errors.js';
import type { Limit } from '../../core/policy.js';
import type { PolicyRegistry } from '../../limiter/policies/policy-registry.js';
import type { Settings } from '../settings.js';

/** The name of an unnamed limit in `edgeLimits`. It is also the route name of a request that only the edge checked. */
export const EDGE = 'edge';

/**
 * Registers the policy names in `edgeLimits`, and returns a function that resolves and validates those limits. Call
 * that after the decorators have registered their names.
 */
export function defineEdgeLimits(
  { edgeLimits, location }: Settings,
  policies: PolicyRegistry,
): () => readonly Limit[] {
  const resolve = policies.defineList('edgeLimits', edgeLimits, EDGE);
  return () => {
    for (const limit of resolve()) {
      const field = (['afterGuards', 'perRoute'] as const).find((name) => limit[name]);
      if (!field) continue;
      const fix = `It has ${field}, and the edge comes before routes and guards. Give it ${field}: false, or move it to limits.`;
      throw invalid('policy', limit.name, `edgeLimits of ${location}`, fix);
    }
    return resolve();
  };
}
