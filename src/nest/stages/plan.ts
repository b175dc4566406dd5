import type { Limit } from '../../core/policy.js';
import { type Stage, stageOf } from '../../limiter/requests/stages.js';
import { boundGuardsOf } from '../internals/bound-guards.js';
import { GLOBAL_GUARDS_REACH_GATEWAYS } from '../internals/nest-version.js';
import { DecoratedHandlerGuard, RateLimitGuard } from '../rate-limit.guard.js';
import type { Route } from '../routes/route.js';
import type { LeadingGuard } from './leading.guard.js';

/**
 * The limits to check at each stage of a route. The module's guard takes the first stage when it first sees a
 * call, and the second when it sees it again. A stage is empty if its limits have joined an earlier one.
 */
export interface Plan extends Readonly<Record<Stage, readonly Limit[]>> {
  readonly last: Stage;
  /** The earliest stage that none of the app's guards follows. */
  readonly behindGuards: Stage;
  /** Whether it has limits at more than one stage. */
  readonly isSplit: boolean;
}

const STAGES: readonly Stage[] = ['beforeGuards', 'amongGuards', 'afterGuards'];

/** Whether a guard, as class or instance, does nothing but call the gate. A subclass may do more. */
export function isOwnGuard(guard: unknown): boolean {
  const type = typeof guard === 'function' ? guard : Object(guard).constructor;
  return type === RateLimitGuard || type === DecoratedHandlerGuard;
}

/** Whether a decorator binds the module's guard to the handler, so that it needs no global one. */
export function isGuardedByDecorator({ type, method }: Route): boolean {
  return boundGuardsOf(type, method).declared.some(
    (guard) => isOwnGuard(guard) || (Object(guard).prototype ?? guard) instanceof RateLimitGuard,
  );
}

/** Before Nest 12, global guards do not run on gateways. */
export function isMissedByGuards(route: Route): boolean {
  return route.kind === 'ws' && !GLOBAL_GUARDS_REACH_GATEWAYS && !isGuardedByDecorator(route);
}

/** Joins the stages that have none of the app's guards between them. Undefined if the call is not limited. */
export function planOf(route: Route, leading: LeadingGuard | undefined, lateGuard: object): Plan | undefined {
  const { leader, declared } = boundGuardsOf(route.type, route.method);
  // The leader is there for another handler of the class.
  if (!leading && leader.length > 0 && !isGuardedByDecorator(route)) return undefined;

  const isOwn = (guard: unknown): boolean => isOwnGuard(guard) || guard === leading?.guard;
  const bound = [...leader, ...declared];
  const ahead = leading ? [...leading.followers, ...bound] : bound.slice(bound.findIndex(isOwn) + 1);
  const second = ahead.findIndex(isOwn);
  const late = ahead.indexOf(lateGuard);

  // Where the guard of a stage is missing, to check early is better than not to check.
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
