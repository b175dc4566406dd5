import type { Limit } from '../core/policy.js';
import { describeKeyFunction } from './clients/key-functions.js';

/** Where among the app's guards a route's limit is checked. The edge comes before all of these. */
export type Stage = 'beforeGuards' | 'amongGuards' | 'afterGuards';

/** A limit goes first unless a function of the app's may need what one of the app's guards sets. */
export function stageOf(limit: Limit): Stage {
  if (limit.afterGuards) return 'afterGuards';
  const { maxRequests, windowSeconds, cost, skip, timeZone, anchor, keyFunction } = limit;
  const callsApp = [maxRequests, windowSeconds, cost, skip, timeZone, anchor, keyFunction].some(
    (field) => typeof field === 'function' && !describeKeyFunction(field),
  );
  return callsApp && !limit.beforeGuards ? 'amongGuards' : 'beforeGuards';
}

/** Whether something is left to do when a request under this limit ends, or its client hangs up. */
export function needsEnding({ count, resetOnSuccess, strategy, maxWaitMs }: Limit): boolean {
  return count !== 'all' || resetOnSuccess || strategy === 'concurrency' || maxWaitMs > 0;
}
