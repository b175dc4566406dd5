import { invalid } from '../../core/errors.js';
import type { Limit } from '../../core/policy.js';
import type { PolicyRegistry } from '../../limiter/policies/policy-registry.js';
import type { Settings } from '../settings.js';

/** What an unnamed limit in `edgeLimits` is called, and the route of a request that reaches no limited handler. */
export const EDGE = 'edge';

/** Registers the names in `edgeLimits`. Call the result once the decorators have registered theirs. */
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
