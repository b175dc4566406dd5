import type { ExecutionContext, HttpException } from '@nestjs/common';
import type { AddressedRequest } from '../../limiter/client-addresses.js';
import type { HttpResponse } from '../headers.js';

/** What differs between HTTP, GraphQL, WebSockets and microservices. */
export interface Transport {
  /** The `req` that a policy's functions get. */
  requestOf(context: ExecutionContext): unknown;
  /** Where the call came from. */
  originOf(context: ExecutionContext): AddressedRequest;
  /** The response that takes the headers, where there is one. */
  responseOf(context: ExecutionContext): HttpResponse | undefined;
  /** Whether one response can answer several calls. */
  readonly sharesResponse: boolean;
  /** The error to throw, so that this transport's client learns what the standard refusal says. */
  refuse(refusal: HttpException, context: ExecutionContext): Error | Promise<Error>;
}
