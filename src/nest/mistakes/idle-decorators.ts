import { boundGuardsOf } from '../internals/bound-guards.js';
import { RateLimitGuard } from '../rate-limit.guard.js';
import { decorationOf, hasLimits, hasOwnLimits, overridesLimitedMethod } from '../routes/metadata.js';
import type { Route } from '../routes/route.js';
import { type CheckedApp, decoratorTargetsOf } from './checked-app.js';
import { notLimited } from './unreached-limits.js';

/** Warns of decorators that seem to set or skip a handler's limit, but have no effect. */
export function idleDecorators(app: CheckedApp): string[] {
  const { routes } = app.table;
  const hasOnlyFields = ({ type }: Route): boolean =>
    routes.every(
      (other) => other.type !== type || (other.kind === 'graphqlField' && !hasLimits(other.method)),
    );
  return [
    ...notLimited(
      routes.filter(hasGuardWithoutLimits).map(({ name }) => name),
      '@UseGuards(RateLimitGuard) sets no limit, and none of the limits of the module applies there. ' +
        'Replace it with @RateLimit().',
    ),
    ...notLimited(
      routes.filter((route) => hasOwnLimits(route.type) && hasOnlyFields(route)).map(({ name }) => name),
      '@RateLimit() on a resolver class does not cover its field resolvers. Put it on each of them.',
    ),
    ...routes
      .filter(hasLostLimits)
      .map(
        ({ name }) =>
          `${name} overrides a method that has @RateLimit(), and does not inherit that limit. Repeat the decorator ` +
          'on the override, or add @RateLimit() for the default policy or @SkipRateLimit() for none.',
      ),
    ...skippedEdgeLimits(app),
  ];
}

function hasGuardWithoutLimits({ type, method, kind, limits, isDecorated }: Route): boolean {
  const isSkipped = [type, method].some((target) => decorationOf(target).skips.length > 0);
  if (limits.length > 0 || isDecorated || isSkipped) return false;
  // A guard on a resolver class is meant for its queries, so only a field's own guards count.
  return boundGuardsOf(kind === 'graphqlField' ? Object : type, method).declared.some(
    (guard) => guard === RateLimitGuard || (Object(guard).prototype ?? guard) instanceof RateLimitGuard,
  );
}

/**
 * Whether this method overrides a limited one and so loses its limit by accident. A rate limit decorator on the
 * override or its class shows that the change is deliberate.
 */
function hasLostLimits({ type, method, methodName }: Route): boolean {
  const { limits, skips } = decorationOf(method);
  const isSkipped = decorationOf(type).skips.some((names) => names.length === 0);
  if (limits.length + skips.length > 0 || hasOwnLimits(type) || isSkipped) return false;
  return overridesLimitedMethod(type.prototype, methodName);
}

function skippedEdgeLimits(app: CheckedApp): string[] {
  const { edgeLimits } = app.table;
  const isOnlyAtEdge = (name: unknown): boolean =>
    edgeLimits.some((limit) => limit.name === name) &&
    app.limiter.policies.routeLimitsNamed(name as string).every((limit) => edgeLimits.includes(limit));
  return decoratorTargetsOf(app).flatMap(([target, owner]) =>
    decorationOf(target)
      .skips.flat(2)
      .filter(isOnlyAtEdge)
      .map(
        (name) =>
          `@SkipRateLimit('${String(name)}') on ${owner} has no effect, because edgeLimits are checked before ` +
          'routing. Give the policy a skip function that tests req.url.',
      ),
  );
}
