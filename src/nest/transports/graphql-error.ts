import * as common from '@nestjs/common';
import type { RateLimitErrorBody } from '../../http/refusal-body.js';
import { isStandardRefusal } from '../refusal.js';
import { withoutStack } from './transport.js';

/** The error that a GraphQL server reports for a refused field. It copies `extensions` from it. */
export function graphqlErrorOf(refusal: common.HttpException): Error {
  const { statusCode, message, retryAfterSeconds, policy, exceedsMaximum } =
    refusal.getResponse() as RateLimitErrorBody;
  const code = statusCode === common.HttpStatus.TOO_MANY_REQUESTS ? 'RATE_LIMITED' : 'RATE_LIMIT_UNAVAILABLE';
  return Object.assign(withoutStack(quietError(message, statusCode)), {
    extensions: { code, retryAfterSeconds, policy, ...(exceedsMaximum && { exceedsMaximum }) },
    cause: refusal,
  });
}

/**
 * An error from `graphqlErrorOf` as an `HttpException`, with the same `extensions` and `cause`. Filters that report
 * errors, such as Sentry's, take anything else for a fault. Any other error is returned as it is.
 */
export function asHttpException(error: Error & { extensions?: object }): Error {
  const { cause, extensions } = error;
  if (!isStandardRefusal(cause)) return error;
  const exception = new common.HttpException(cause.getResponse(), cause.getStatus());
  return Object.assign(withoutStack(exception), { extensions, cause });
}

/**
 * An error that Nest does not log, and whose code its Apollo driver does not overwrite. Nest 10 has no
 * `IntrinsicException`, but there an `HttpException` with no body is both.
 */
function quietError(message: string, status: number): Error {
  const { IntrinsicException, HttpException } = common;
  return IntrinsicException ? new IntrinsicException(message) : new HttpException(message, status);
}
