import type { DiscoveryService } from '@nestjs/core';
import type { Route } from '../routes/route.js';

/** The token of `GraphQLModule`'s options. */
const GRAPHQL_OPTIONS = 'GqlModuleOptions';

/**
 * Returns a warning for each limited field resolver that needs guards or interceptors which `fieldResolverEnhancers`
 * lacks.
 */
export function fieldResolverWarnings(routes: readonly Route[], discovery: DiscoveryService): string[] {
  const enabled = discovery
    .getProviders()
    .filter(({ token }) => token === GRAPHQL_OPTIONS)
    .flatMap(({ instance }) => (instance?.fieldResolverEnhancers ?? []) as string[]);

  return routes.flatMap(({ kind, name, limits }) => {
    const countsByOutcome = limits.some(({ count, resetOnSuccess }) => count !== 'all' || resetOnSuccess);
    const needed = countsByOutcome ? ['guards', 'interceptors'] : ['guards'];
    const missing = needed.filter((enhancer) => !enabled.includes(enhancer));
    if (kind !== 'graphqlField' || missing.length === 0) return [];
    const effect = missing.includes('guards') ? 'has no effect' : 'counts every call, whatever its outcome';
    const additions = missing.map((enhancer) => `'${enhancer}'`).join(' and ');
    return `@RateLimit() on the field resolver ${name} ${effect}. Add ${additions} to fieldResolverEnhancers in GraphQLModule's options.`;
  });
}
