import type { Limit } from '../../core/policy.js';
import { TRAITS } from '../../core/strategy.js';
import { describeKeyFunction } from '../clients/key-functions.js';

/**
 * When a route's limit is checked, relative to the app's guards. `edgeLimits` are checked before all three
 * stages.
 */
export type Stage = 'beforeGuards' | 'amongGuards' | 'afterGuards';

const FUNCTION_FIELDS = [
  'skip',
  'keyFunction',
  'maxRequests',
  'windowSeconds',
  'cost',
  'timeZone',
  'anchor',
] as const;

/** A field of a policy that can be a function of the request. */
export type AppFunction = (typeof FUNCTION_FIELDS)[number];

/** Returns the limit's fields that hold a function written by the app. It leaves out `byIp` and `byHeader`. */
export function appFunctionsOf(limit: Limit): AppFunction[] {
  return FUNCTION_FIELDS.filter(
    (field) => typeof limit[field] === 'function' && !describeKeyFunction(limit[field]),
  );
}

/**
 * Returns the stage in which a limit is checked. That is before all guards by default. A limit with one of the
 * app's functions is checked among the guards, since the function may need what a guard sets, such as
 * `req.user`.
 */
export function stageOf(limit: Limit): Stage {
  if (limit.afterGuards) return 'afterGuards';
  return appFunctionsOf(limit).length > 0 && !limit.beforeGuards ? 'amongGuards' : 'beforeGuards';
}

/**
 * Whether the limiter must be told when a request under this limit ends or its client hangs up, so that it can
 * refund, reset, release a place, stop a wait or check a threshold.
 */
export function needsEnding({ count, resetOnSuccess, strategy, maxWaitMs, thresholds }: Limit): boolean {
  return (
    count !== 'all' ||
    resetOnSuccess ||
    TRAITS[strategy].holdsPlaces ||
    maxWaitMs > 0 ||
    thresholds.length > 0
  );
}
