import { HttpException } from '@nestjs/common';
import type { RateLimitDecision } from '../core/decision.js';
import { refusalBody } from '../http/refusal-body.js';
import { defaultMessageOf, UNAVAILABLE_MESSAGE } from '../limiter/charges/decision.js';

/** The 429 exception that is thrown when a client is over a limit. */
export class RateLimitExceededException extends HttpException {
  constructor(
    readonly decision: RateLimitDecision,
    message: string = defaultMessageOf(decision),
  ) {
    super(refusalBody(decision, 429, message), 429);
  }
}

/** The 503 exception that is thrown for a policy with `onStoreError: 'deny'` while the store is down. */
export class RateLimitUnavailableException extends HttpException {
  constructor(readonly decision: RateLimitDecision) {
    super(refusalBody(decision, 503, UNAVAILABLE_MESSAGE), 503);
  }
}
