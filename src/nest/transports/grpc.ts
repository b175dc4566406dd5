import type { ArgumentsHost } from '@nestjs/common';
import type { RateLimitErrorBody } from '../../http/refusal-body.js';

const RESOURCE_EXHAUSTED = 8;
const UNAVAILABLE = 14;

/** The part of @grpc/grpc-js's `Metadata` that is used here. */
interface Metadata {
  readonly constructor: new () => Metadata;
  set(key: string, value: string): void;
  toHttp2Headers?: unknown;
}

/** The fields that a gRPC server makes its status of. Undefined for a call of any other transport. */
export function grpcStatusOf(body: RateLimitErrorBody, host: ArgumentsHost): object | undefined {
  // A `@GrpcStreamCall()` handler gets the call itself, and any other the request and then its metadata.
  const [first, second] = host.getArgs<[{ metadata?: Metadata } | undefined, Metadata | undefined]>();
  const received = [second, first?.metadata].find((each) => typeof each?.toHttp2Headers === 'function');
  if (!received) return undefined;

  const metadata = new received.constructor();
  metadata.set('retry-after', String(body.retryAfterSeconds));
  // A client with a retry policy waits this long by itself.
  metadata.set('grpc-retry-pushback-ms', String(body.retryAfterSeconds * 1000));
  if (body.exceedsMaximum) metadata.set('exceeds-maximum', 'true');
  return { code: body.statusCode === 429 ? RESOURCE_EXHAUSTED : UNAVAILABLE, metadata };
}
