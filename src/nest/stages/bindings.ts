import { type CanActivate, UseGuards, UseInterceptors } from '@nestjs/common';
import type { Limit } from '../../core/policy.js';
import { stageOf } from '../../limiter/requests/stages.js';
import { bindLeader, boundGuardsOf } from '../internals/bound-guards.js';
import { hasAppFunctions } from '../mistakes/early-functions.js';
import type { Route } from '../routes/route.js';
import { outcomeInterceptor } from './outcome.interceptor.js';
import { isOwnGuard } from './plan.js';

/** Gives a handler what its limits need besides the global guard, and nothing that they do not. */
export function bindEnhancers(route: Route, lateGuard: CanActivate, edgeLimits: readonly Limit[]): void {
  if (needsLateGuard(route) || hasAppFunctions(route, edgeLimits))
    bindOnce(route, lateGuard, UseGuards(lateGuard));
  if (route.watchesOutcome) bindOnce(route, outcomeInterceptor, UseInterceptors(outcomeInterceptor));
  if (route.kind !== 'ws' && route.kind !== 'rpc') return;
  // Global guards may miss these, and the first stage must still come before the class's own guards.
  const guard = boundGuardsOf(route.type, route.method).declared.find(isOwnGuard);
  if (typeof guard === 'function') bindLeader(route.type, guard);
}

/** `count: 'failures'` refunds an interceptor's answer and not a guard's, which an HTTP status cannot tell apart. */
function needsLateGuard({ kind, limits }: Route): boolean {
  return limits.some(({ afterGuards, count }) => afterGuards || (kind === 'http' && count === 'failures'));
}

/** Whether the response and `outcomeInterceptor` are not enough to tell when a call of this route ends. */
export function needsCallPipeline({ kind, limits, watchesOutcome }: Route): boolean {
  if (kind === 'http') return limits.some(({ strategy }) => strategy === 'concurrency');
  return watchesOutcome || new Set(limits.map(stageOf)).size > 1;
}

/** Handlers outlive an app, as in a test suite, so the same enhancer can be offered to one many times. */
function bindOnce({ type, method, methodName }: Route, enhancer: object, decorator: MethodDecorator): void {
  if (Reflect.hasOwnMetadata(enhancer, method)) return;
  Reflect.defineMetadata(enhancer, true, method);
  decorator(type.prototype, methodName, { value: method });
}
