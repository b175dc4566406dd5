import type { Type } from '@nestjs/common';
import { invalid, RateLimitConfigError } from '../../core/errors.js';
import { hasComputedWindow, type Limit, limitOnRoute } from '../../core/policy.js';
import { byIp, isByIp } from '../../limiter/clients/key-functions.js';
import { type LimitSpec, parseSpecs } from '../../limiter/policies/policy-parsers.js';
import { assertFewEnough, type PolicyRegistry } from '../../limiter/policies/policy-registry.js';
import { needsEnding } from '../../limiter/requests/stages.js';
import { decorationOf, hasLimits, kindOf, type RouteKind } from './metadata.js';

/** A handler method, and the class that it belongs to. */
export interface Handler {
  readonly type: Type;
  /** The class's name, with a suffix if another class in the app has the same name. */
  readonly typeName: string;
  readonly method: object;
  readonly methodName: string;
}

/** A handler, and the limits that apply to it once inheritance and skips are resolved. */
export interface Route extends Handler {
  /** The class and method, as in `LoginController.login`. */
  readonly name: string;
  readonly kind: RouteKind | undefined;
  /** Whether the handler or its class has `@RateLimit`. */
  readonly isDecorated: boolean;
  readonly limits: readonly Limit[];
  /** Whether any of its limits needs to know how the request ends. */
  readonly watchesOutcome: boolean;
  /**
   * Whether `@SkipRateLimit` removed a limit that sets a `cost`. `settle` must then not charge another limit instead.
   */
  readonly skipsCost: boolean;
}

export function locationOf(owner: string): string {
  return `@RateLimit() on ${owner}`;
}

/** Parses the arguments of the `@RateLimit` decorators on a class or method. */
export function specsOn(target: object, owner: string): LimitSpec[] {
  return decorationOf(target).limits.flatMap((limits) => parseSpecs(limits, locationOf(owner)));
}

export function resolveRoute(
  handler: Handler,
  moduleLimits: readonly Limit[],
  policies: PolicyRegistry,
): Route {
  const { type, typeName, method, methodName } = handler;
  const name = `${typeName}.${methodName}`;
  const kind = kindOf(method, type);

  const ofType = applyDecorators(type, typeName, moduleLimits, policies);
  const ofMethod = applyDecorators(method, name, ofType.kept, policies);
  const limits = isLimited(kind, handler) ? ofMethod.kept.map((limit) => limitOnRoute(limit, name)) : [];
  assertFewEnough(limits, locationOf(name));
  if (kind === 'rpc') limits.forEach((limit) => assertKeyed(limit, name));

  return {
    ...handler,
    name,
    kind,
    isDecorated: hasLimits(method) || hasLimits(type),
    limits,
    watchesOutcome: limits.some(needsEnding),
    skipsCost: [...ofType.skipped, ...ofMethod.skipped].some(({ setsCost }) => setsCost),
  };
}

/**
 * Whether a handler gets any limits. A message handler needs `@RateLimit` on itself or its class, and a GraphQL field
 * resolver on itself. All others are limited by default.
 */
function isLimited(kind: RouteKind | undefined, { type, method }: Handler): boolean {
  return hasLimits(method) || (kind === 'rpc' ? hasLimits(type) : kind !== 'graphqlField');
}

/**
 * Applies the decorators of a class or method to the limits inherited from `above`, and returns those kept and skipped.
 */
function applyDecorators(
  target: object,
  owner: string,
  above: readonly Limit[],
  policies: PolicyRegistry,
): { kept: readonly Limit[]; skipped: readonly Limit[] } {
  const { limits: decorators, skips } = decorationOf(target);
  const specs = specsOn(target, owner);
  const inherited = decorators.length === 0 || specs.some(({ inherit }) => inherit) ? above : [];
  const all = [...inherited, ...policies.resolve(specs, locationOf(owner), owner, 'route')];

  const location = `@SkipRateLimit() on ${owner}`;
  const skipped = skips.flat(2).map((name) => {
    if (typeof name !== 'string')
      throw invalid('policy name', name, location, 'Give names, or nothing to skip all.');
    return all.some((limit) => limit.name === name) ? name : policies.get(name, location).name;
  });
  if (skips.some((names) => names.length === 0)) return { kept: [], skipped: all };
  // Drop the skipped limits. Of several on the same budget keep only the last, which is the nearest to the handler.
  const kept = all.filter(
    (limit) => !skipped.includes(limit.name) && all.findLast((other) => sameBudget(other, limit)) === limit,
  );
  return { kept, skipped: all.filter(({ name }) => skipped.includes(name)) };
}

function sameBudget(a: Limit, b: Limit): boolean {
  // Different `windowSeconds` functions have the same scope, but may compute different windows and so different
  // budgets.
  if (hasComputedWindow(a) && a.windowSeconds !== b.windowSeconds) return false;
  return a.scope === b.scope && (a.keyFunction ?? byIp) === (b.keyFunction ?? byIp);
}

function assertKeyed(limit: Limit, route: string): void {
  if (!isByIp(limit)) return;
  throw new RateLimitConfigError(
    `Missing keyFunction for the limit ${limit.name} in ${locationOf(route)}. A microservice message has no address: ` +
      'name the client, as in keyFunction: (data) => data.userId, or add @SkipRateLimit().',
  );
}
