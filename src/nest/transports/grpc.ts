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

/** Returns the gRPC status `code` and `metadata` for a refusal, or undefined if the call is not a gRPC call. */
export function grpcStatusOf(body: RateLimitErrorBody, host: ArgumentsHost): object | undefined {
  // Find the call's metadata. A `@GrpcStreamCall()` handler has it on its first argument, and others as their second.
  const [first, second] = host.getArgs<[{ metadata?: Metadata } | undefined, Metadata | undefined]>();
  const received = [second, first?.metadata].find((each) => typeof each?.toHttp2Headers === 'function');
  if (!received) return undefined;

  const metadata = new received.constructor();
  metadata.set('retry-after', String(body.retryAfterSeconds));
  // This standard header makes a gRPC client with a retry policy wait that long before it retries.
  metadata.set('grpc-retry-pushback-ms', String(body.retryAfterSeconds * 1000));
  if (body.exceedsMaximum) metadata.set('exceeds-maximum', 'true');
  return { code: body.statusCode === 429 ? RESOURCE_EXHAUSTED : UNAVAILABLE, metadata };
}
