import type { ExecutionContext, HttpException } from '@nestjs/common';
import { type Decision, refusalMessageOf } from '../limiter/charges/decision.js';
import { RateLimitExceededException, RateLimitUnavailableException } from './exceptions.js';
import type { Settings } from './settings.js';

/**
 * Creates the error for a refused decision: the one from `exceptionFactory` if any, or else the standard 429 passed
 * through `translate`. A refusal because the store is down is always the standard 503.
 */
export async function refusalOf(
  settings: Settings,
  decision: Decision,
  context?: ExecutionContext,
  translate = (standard: HttpException): Error | Promise<Error> => standard,
): Promise<Error> {
  if (decision.authority === 'none') return translate(new RateLimitUnavailableException(decision));
  const custom = await settings.exceptionFactory?.(decision, context);
  return custom ?? translate(new RateLimitExceededException(decision, refusalMessageOf(decision)));
}

export function isStandardRefusal(error: unknown): error is HttpException {
  return error instanceof RateLimitExceededException || error instanceof RateLimitUnavailableException;
}
