import { type CanActivate, UseGuards, UseInterceptors } from '@nestjs/common';
import type { Limit } from '../../core/policy.js';
import { takesPlace } from '../../core/strategy.js';
import { stageOf } from '../../limiter/requests/stages.js';
import { bindLeader, boundGuardsOf } from '../internals/bound-guards.js';
import { hasAppFunctions } from '../mistakes/early-functions.js';
import type { Route } from '../routes/route.js';
import { outcomeInterceptor } from './outcome.interceptor.js';
import { isOwnGuard } from './plan.js';

/** Binds `lateGuard`, `outcomeInterceptor` and a leading guard to a handler, each only if its limits need it. */
export function bindEnhancers(route: Route, lateGuard: CanActivate, edgeLimits: readonly Limit[]): void {
  if (needsLateGuard(route) || hasAppFunctions(route, edgeLimits))
    bindOnce(route, lateGuard, UseGuards(lateGuard));
  if (route.watchesOutcome) bindOnce(route, outcomeInterceptor, UseInterceptors(outcomeInterceptor));
  if (route.kind !== 'ws' && route.kind !== 'rpc') return;
  // Global guards may not run on gateways and message handlers. Bind our guard ahead of the class's own, so that the
  // `beforeGuards` stage still comes first.
  const guard = boundGuardsOf(route.type, route.method).declared.find(isOwnGuard);
  if (typeof guard === 'function') bindLeader(route.type, guard);
}

/**
 * Whether a route needs a guard behind all others. `afterGuards` does. So does `count: 'failures'` over HTTP, which
 * must tell a guard's answer from an interceptor's, and cannot by the status.
 */
function needsLateGuard({ kind, limits }: Route): boolean {
  return limits.some(({ afterGuards, count }) => afterGuards || (kind === 'http' && count === 'failures'));
}

/**
 * Whether this route needs `watchCallPipeline`, because its response and `outcomeInterceptor` cannot tell when a call
 * ends.
 */
export function needsCallPipeline({ kind, limits, watchesOutcome }: Route): boolean {
  if (kind === 'http') return limits.some(takesPlace);
  return watchesOutcome || new Set(limits.map(stageOf)).size > 1;
}

/**
 * Applies the decorator to a handler, unless it already has this enhancer. A class can serve many apps, as in tests.
 */
function bindOnce({ type, method, methodName }: Route, enhancer: object, decorator: MethodDecorator): void {
  if (Reflect.hasOwnMetadata(enhancer, method)) return;
  Reflect.defineMetadata(enhancer, true, method);
  decorator(type.prototype, methodName, { value: method });
}
