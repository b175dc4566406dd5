import type { ExecutionContext, HttpException } from '@nestjs/common';
import type { Decision } from '../limiter/decision.js';
import { RateLimitExceededException, RateLimitUnavailableException } from './exceptions.js';
import type { Settings } from './settings.js';

/** The standard error for a refused decision. */
export function standardRefusal(decision: Decision): HttpException {
  return decision.authority === 'none'
    ? new RateLimitUnavailableException(decision)
    : new RateLimitExceededException(decision, decision.decisiveCharge.policy.message);
}

/** The app's own error, if it makes one. An outage is not the client's doing, and stays a 503. */
export function customRefusal(
  settings: Settings,
  decision: Decision,
  context?: ExecutionContext,
): Error | undefined {
  return decision.authority === 'none' ? undefined : settings.exceptionFactory?.(decision, context);
}
