import { STATUS_CODES } from 'node:http';
import type { RateLimitDecision } from '../core/decision.js';

/** The JSON body of a 429 or 503 response from the limiter. */
export interface RateLimitErrorBody {
  readonly statusCode: number;
  readonly error: string;
  readonly message: string;
  readonly retryAfterSeconds: number;
  readonly policy: string;
  /** Present if the request costs more than a limit ever allows, so that waiting will not help. */
  readonly exceedsMaximum?: true;
}

export function retryAfterSeconds({ retryAfterMs }: { retryAfterMs: number }): number {
  return Math.ceil(retryAfterMs / 1000);
}

export function refusalBody(
  decision: RateLimitDecision,
  statusCode: 429 | 503,
  message: string,
): RateLimitErrorBody {
  return {
    statusCode,
    error: STATUS_CODES[statusCode]!,
    message,
    retryAfterSeconds: retryAfterSeconds(decision),
    policy: decision.policy,
    ...(decision.exceedsMaximum && { exceedsMaximum: true }),
  };
}
