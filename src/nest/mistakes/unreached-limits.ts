import type { Type } from '@nestjs/common';
import { MetadataScanner } from '@nestjs/core';
import { boundGuardsOf } from '../internals/bound-guards.js';
import { decorateTsRestRoutes } from '../internals/ts-rest.js';
import { DecoratedHandlerGuard } from '../rate-limit.guard.js';
import { hasLimits, kindOf } from '../routes/metadata.js';
import type { Route } from '../routes/route.js';
import { isGuardedByDecorator, isMissedByGuards } from '../stages/plan.js';
import type { CheckedApp } from './checked-app.js';

/** Warns of classes and methods that have limits which are never checked, because our guard does not run on them. */
export function unreachedLimits(app: CheckedApp): string[] {
  // Global guards do not run on a hybrid app's messages, or on gateways before Nest 12. Find those with no guard of
  // ours.
  const unguarded = app.table.routes.filter(
    (route) =>
      route.limits.length > 0 &&
      (isMissedByGuards(route) ||
        (route.kind === 'rpc' && app.adapterHost.httpAdapter && !isGuardedByDecorator(route))),
  );
  const ofThisCopy = unguarded.filter((route) => !isFromAnotherCopy(route));
  const namesOf = (routes: Route[]): string[] => routes.map(({ name }) => name);
  return [
    ...notLimited(
      misplacedDecoratorsIn(app),
      '@RateLimit() works on routes, resolvers, gateways and message handlers. Elsewhere, call RateLimitService.',
    ),
    ...notLimited(
      namesOf(unguarded.filter(isFromAnotherCopy)),
      'The app loads two copies of nestjs-rate-limits: @RateLimit() there comes from one, and RateLimitModule from ' +
        'the other. A hybrid app needs its guard, unless it sets inheritAppConfig. Find the copies with ' +
        '"npm ls nestjs-rate-limits", and make it a peer dependency of your library.',
    ),
    ...notLimited(
      namesOf(ofThisCopy.filter(({ kind }) => kind === 'ws')),
      'Before Nest 12, global guards do not run on gateways. Add @RateLimit() to the gateway, or @SkipRateLimit() if it needs no limit.',
    ),
    ...notLimited(
      namesOf(ofThisCopy.filter(({ kind }) => kind === 'rpc')),
      'A decorator above @RateLimit() replaces the method and drops its guard, which a hybrid app needs ' +
        'unless it sets inheritAppConfig. Move @RateLimit() above that decorator.',
    ),
  ];
}

/** Returns a "Not limited" warning that lists these names, or no warning if there are none. */
export function notLimited(names: readonly string[], advice: string): string[] {
  return names.length === 0 ? [] : [`Not limited: ${[...new Set(names)].join(', ')}. ${advice}`];
}

/**
 * Whether the route's `@RateLimit` came from another copy of this package. Its guard then has our guard's name, but is
 * a different class.
 */
function isFromAnotherCopy({ type, method }: Route): boolean {
  return boundGuardsOf(type, method).declared.some(
    (guard) => guard !== DecoratedHandlerGuard && Object(guard).name === DecoratedHandlerGuard.name,
  );
}

/** Returns the names of methods with `@RateLimit` that are not handlers, and of such classes that have no handler. */
function misplacedDecoratorsIn({ discovery }: CheckedApp): string[] {
  const scanner = new MetadataScanner();
  const types = [...discovery.getControllers(), ...discovery.getProviders()].map(
    // The class of a useFactory or useValue provider is known only from its instance.
    ({ metatype, inject, instance }): Type | undefined =>
      metatype && !inject ? (metatype as Type) : Object.getPrototypeOf(Object(instance))?.constructor,
  );
  return [...new Set(types)].flatMap((type) => {
    if (!type?.prototype) return [];
    const names = scanner.getAllMethodNames(type.prototype);
    const handlers = names.filter((name) => kindOf(type.prototype[name], type));
    const tsRestHandlers = decorateTsRestRoutes(type.prototype, names);
    const methods = names.filter(
      (name) => hasLimits(type.prototype[name]) && !handlers.includes(name) && !tsRestHandlers.includes(name),
    );
    return [
      ...(hasLimits(type) && handlers.length === 0 ? [type.name] : []),
      ...methods.map((name) => `${type.name}.${name}`),
    ];
  });
}
