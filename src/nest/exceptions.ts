import { HttpException, HttpStatus } from '@nestjs/common';
import type { RateLimitDecision } from '../core/decision.js';
import { DEFAULT_POLICY } from '../core/policy.js';

/** The body of a refusal. */
export interface RateLimitErrorBody {
  readonly statusCode: number;
  readonly error: string;
  readonly message: string;
  readonly retryAfterSeconds: number;
  readonly policy: string;
}

export function retryAfterSeconds({ retryAfterMs }: { retryAfterMs: number }): number {
  return Math.ceil(retryAfterMs / 1000);
}

function bodyOf(
  decision: RateLimitDecision,
  statusCode: number,
  error: string,
  message: string,
): RateLimitErrorBody {
  return {
    statusCode,
    error,
    message,
    retryAfterSeconds: retryAfterSeconds(decision),
    policy: decision.policy,
  };
}

/** The 429 for a client that is over a limit. */
export class RateLimitExceededException extends HttpException {
  constructor(
    readonly decision: RateLimitDecision,
    message: string = DEFAULT_POLICY.message,
  ) {
    super(
      bodyOf(decision, HttpStatus.TOO_MANY_REQUESTS, 'Too Many Requests', message),
      HttpStatus.TOO_MANY_REQUESTS,
    );
  }
}

/** The 503 for a policy with `onStoreError: 'deny'` while the store is down. */
export class RateLimitUnavailableException extends HttpException {
  constructor(readonly decision: RateLimitDecision) {
    const message = 'The rate limit cannot be checked right now. Try again shortly.';
    super(
      bodyOf(decision, HttpStatus.SERVICE_UNAVAILABLE, 'Service Unavailable', message),
      HttpStatus.SERVICE_UNAVAILABLE,
    );
  }
}
