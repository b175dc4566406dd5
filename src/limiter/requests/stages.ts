import type { Limit } from '../../core/policy.js';
import { TRAITS } from '../../core/strategy.js';
import { describeKeyFunction } from '../clients/key-functions.js';

/** Where among the app's guards a route's limit is checked. The edge comes before all of these. */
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

/** The fields for which the app wrote a function. `byIp` and `byHeader` are the package's own. */
export function appFunctionsOf(limit: Limit): AppFunction[] {
  return FUNCTION_FIELDS.filter(
    (field) => typeof limit[field] === 'function' && !describeKeyFunction(limit[field]),
  );
}

/** A limit is checked before all guards, unless a function of the app's may need what one of them sets. */
export function stageOf(limit: Limit): Stage {
  if (limit.afterGuards) return 'afterGuards';
  return appFunctionsOf(limit).length > 0 && !limit.beforeGuards ? 'amongGuards' : 'beforeGuards';
}

/** Whether something is left to do when a request under this limit ends, or its client hangs up. */
export function needsEnding({ count, resetOnSuccess, strategy, maxWaitMs, thresholds }: Limit): boolean {
  return (
    count !== 'all' ||
    resetOnSuccess ||
    TRAITS[strategy].holdsPlaces ||
    maxWaitMs > 0 ||
    thresholds.length > 0
  );
}
