import type { Limit } from '../../core/policy.js';
import { type Stage, stageOf } from '../../limiter/requests/stages.js';
import { boundGuardsOf } from '../internals/bound-guards.js';
import { GLOBAL_GUARDS_REACH_GATEWAYS } from '../internals/nest-version.js';
import { DecoratedHandlerGuard, RateLimitGuard } from '../rate-limit.guard.js';
import type { Route } from '../routes/route.js';
import type { LeadingGuard } from './leading.guard.js';

/**
 * The limits to check at each stage of a route. The module's guard checks `beforeGuards` when it first sees a call and
 * `amongGuards` when it sees it again, and `lateGuard` checks `afterGuards`. A stage is empty if its limits were merged
 * into an earlier one.
 */
export interface Plan extends Readonly<Record<Stage, readonly Limit[]>> {
  readonly last: Stage;
  /** The earliest stage that runs after all of the app's guards. */
  readonly behindGuards: Stage;
  /** Whether the route has limits at more than one stage. */
  readonly isSplit: boolean;
}

const STAGES: readonly Stage[] = ['beforeGuards', 'amongGuards', 'afterGuards'];

/**
 * Whether a guard class or instance is exactly one of this package's. A subclass does not count, since it may do more.
 */
export function isOwnGuard(guard: unknown): boolean {
  const type = typeof guard === 'function' ? guard : Object(guard).constructor;
  return type === RateLimitGuard || type === DecoratedHandlerGuard;
}

/** Whether a decorator binds the module's guard to the handler, so that it is limited even without global guards. */
export function isGuardedByDecorator({ type, method }: Route): boolean {
  return boundGuardsOf(type, method).declared.some(
    (guard) => isOwnGuard(guard) || (Object(guard).prototype ?? guard) instanceof RateLimitGuard,
  );
}

/** Whether no guard of ours runs on this route. That is so for a gateway with no `@RateLimit()` before Nest 12. */
export function isMissedByGuards(route: Route): boolean {
  return route.kind === 'ws' && !GLOBAL_GUARDS_REACH_GATEWAYS && !isGuardedByDecorator(route);
}

/**
 * Assigns a route's limits to stages, and merges stages that have none of the app's guards between them. Returns
 * undefined if the call should not be limited.
 */
export function planOf(route: Route, leading: LeadingGuard | undefined, lateGuard: object): Plan | undefined {
  const { leader, declared } = boundGuardsOf(route.type, route.method);
  // Do not limit a handler that we reach only because `bindLeader` guarded its class for the sake of another handler.
  if (!leading && leader.length > 0 && !isGuardedByDecorator(route)) return undefined;

  const isOwn = (guard: unknown): boolean => isOwnGuard(guard) || guard === leading?.guard;
  const bound = [...leader, ...declared];
  const ahead = leading ? [...leading.followers, ...bound] : bound.slice(bound.findIndex(isOwn) + 1);
  const second = ahead.findIndex(isOwn);
  const late = ahead.indexOf(lateGuard);

  // A stage whose guard is missing, or follows none of the app's guards, is merged into the stage before it.
  const among = second > 0 ? 'amongGuards' : 'beforeGuards';
  const after = late >= 0 && !ahead.slice(second + 1, late).every(isOwn) ? 'afterGuards' : among;
  const joined: Record<Stage, Stage> = {
    beforeGuards: 'beforeGuards',
    amongGuards: among,
    afterGuards: after,
  };
  const limitsAt = (stage: Stage): Limit[] =>
    route.limits.filter((limit) => joined[stageOf(limit)] === stage);
  const used = STAGES.filter((stage) => limitsAt(stage).length > 0);
  return {
    beforeGuards: limitsAt('beforeGuards'),
    amongGuards: limitsAt('amongGuards'),
    afterGuards: limitsAt('afterGuards'),
    last: used.at(-1)!,
    behindGuards: after,
    isSplit: used.length > 1,
  };
}
