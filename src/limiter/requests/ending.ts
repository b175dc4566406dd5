import { describeError } from '../../core/errors.js';
import type { RequestOutcome } from '../../core/policy-options.js';
import type { Limit } from '../../core/policy.js';
import { TRAITS } from '../../core/strategy.js';
import type { Decision } from '../charges/decision.js';
import type { Limiter } from '../limiter.js';
import { hasThresholds } from '../thresholds/thresholds.js';

/**
 * How a request ended. It `failed` if its handler threw or its status is 400 or above, was `turnedAway` if it
 * never reached its handler, and was `aborted` if its client left before the response was complete. A call that
 * an interceptor answered, as from a cache, has `bypassed` its handler. The ending is `unknown` where nothing
 * reports it: for a WebSocket handshake, and for a GraphQL field that runs no interceptors.
 */
export interface Ending extends RequestOutcome {
  readonly type: 'succeeded' | 'failed' | 'turnedAway' | 'bypassed' | 'aborted' | 'unknown';
}

/**
 * Does what a decision's limits require when their request ends. It releases concurrency places, refunds what
 * `count` leaves out, applies `resetOnSuccess`, and then checks the thresholds.
 */
export function applyEnding(
  { ledger, events, thresholds }: Limiter,
  decision: Decision,
  ending: Ending,
  req: unknown,
): void {
  const isReset = ({ resetOnSuccess }: Limit): boolean => resetOnSuccess && ending.type === 'succeeded';
  const cleared = decision.charges.filter(({ policy }) => isReset(policy));
  const work: Promise<void>[] = cleared.length > 0 ? [ledger.resetOrForget(cleared)] : [];
  work.push(ledger.refund(decision, ({ policy }) => !isReset(policy) && isGivenBack(policy, ending)));

  for (const charge of decision.charges) {
    const { count, name } = charge.policy;
    if (typeof count !== 'function' || isReset(charge.policy) || ending.type === 'aborted') continue;
    const ask = async (): Promise<void> => {
      const staysSpent = await count({ status: ending.status, error: ending.error }, req);
      if (!staysSpent) await ledger.refund(decision, (each) => each === charge);
    };
    const report = (error: unknown): void => {
      events.emit(
        'fault',
        `count of the policy ${JSON.stringify(name)} threw, so the request stays spent: ${describeError(error)}`,
      );
    };
    work.push(ledger.track(ask()).catch(report));
  }
  if (hasThresholds(decision)) void ledger.track(Promise.all(work).then(() => thresholds.end(decision)));
}

function isGivenBack({ strategy, count }: Limit, { type, status = 0 }: Ending): boolean {
  if (TRAITS[strategy].holdsPlaces) return true;
  // A request that a guard turned away has failed only if its status is 400 or above. A redirect is not a failure.
  const hasFailed = type === 'failed' || (type === 'turnedAway' && status >= 400);
  return count === 'failures'
    ? type === 'succeeded' || type === 'bypassed'
    : count === 'successes' && hasFailed;
}
