import type { ArgumentsHost, ExecutionContext, HttpException } from '@nestjs/common';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import type { HttpResponse } from '../../http/headers.js';
import type { Decision } from '../../limiter/charges/decision.js';
import type { Route } from '../routes/route.js';

/** The steps of limiting a call that differ between HTTP, GraphQL, WebSockets and microservices. */
export interface Transport {
  /** Whether this call should be limited. Other libraries reuse Nest's context types for calls that should not be. */
  covers(route: Route, context: ExecutionContext): boolean;
  /** Returns the `req` that a policy's functions get for this call. */
  requestOf(context: ExecutionContext): unknown;
  /** Returns the object from which the client's address is read. */
  originOf(context: ExecutionContext): AddressedRequest;
  /** Returns the HTTP response on which to write the rate limit headers, if the call has one. */
  responseOf(host: ArgumentsHost): HttpResponse | undefined;
  /** Whether one HTTP response can answer several calls, as it does for the fields of a GraphQL query. */
  readonly sharesResponse: boolean;
  /** Converts the standard 429 or 503 exception into the kind of error that this transport's clients understand. */
  translate(refusal: HttpException, host: ArgumentsHost): Error | Promise<Error>;
  /** Called with a refusal from the guard or from `enforce()`, before the app's exception filters get it. */
  beforeFilters?(error: Error, host: ArgumentsHost, decision: Decision): void;
  /** Converts the guard's error into the one that a filter with a bare `@Catch()` should get. */
  readonly forCatchAll?: (error: Error) => Error;
  /** Called just before a refusal is thrown, on transports where Nest alone would not deliver or settle it. */
  deliver?(error: Error, host: ArgumentsHost): void;
}

/** Removes the call stack from an error. A refusal is not a bug, so a stack would only clutter the log. */
export function withoutStack<T extends Error>(error: T): T {
  error.stack = `${error.name}: ${error.message}`;
  return error;
}
