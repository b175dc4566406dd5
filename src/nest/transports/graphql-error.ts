import * as common from '@nestjs/common';
import type { RateLimitErrorBody } from '../../http/refusal-body.js';
import { isStandardRefusal } from '../refusal.js';
import { withoutStack } from './transport.js';

/** Converts a refusal into the error for a GraphQL field. The GraphQL server sends its `extensions` to the client. */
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
 * Converts an error from `graphqlErrorOf` into an `HttpException` with the same `extensions` and `cause`, because
 * filters such as Sentry's report any other kind as a bug. Other errors are returned as they are.
 */
export function asHttpException(error: Error & { extensions?: object }): Error {
  const { cause, extensions } = error;
  if (!isStandardRefusal(cause)) return error;
  const exception = new common.HttpException(cause.getResponse(), cause.getStatus());
  return Object.assign(withoutStack(exception), { extensions, cause });
}

/**
 * Creates an error that Nest does not log, and whose code its Apollo driver does not overwrite. That is an
 * `IntrinsicException`, or on Nest 10, which has none, an `HttpException` with only a message.
 */
function quietError(message: string, status: number): Error {
  const { IntrinsicException, HttpException } = common;
  return IntrinsicException ? new IntrinsicException(message) : new HttpException(message, status);
}
