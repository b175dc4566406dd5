import type { ArgumentsHost, ExecutionContext, HttpException } from '@nestjs/common';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import type { HttpResponse } from '../../http/headers.js';
import type { Decision } from '../../limiter/charges/decision.js';
import type { Route } from '../routes/route.js';

/** What differs between HTTP, GraphQL, WebSockets and microservices. */
export interface Transport {
  /** Whether the route's limits hold for this call. Other libraries borrow Nest's context types. */
  covers(route: Route, context: ExecutionContext): boolean;
  /** The `req` that a policy's functions get. */
  requestOf(context: ExecutionContext): unknown;
  /** Where the call came from. */
  originOf(context: ExecutionContext): AddressedRequest;
  /** The response that takes the headers, where there is one. */
  responseOf(host: ArgumentsHost): HttpResponse | undefined;
  /** Whether one response can answer several calls. */
  readonly sharesResponse: boolean;
  /** The error that tells this transport's client what the standard refusal says. */
  translate(refusal: HttpException, host: ArgumentsHost): Error | Promise<Error>;
  /** Called with a refusal from the guard or from `enforce()`, before the app's exception filters get it. */
  beforeFilters?(error: Error, host: ArgumentsHost, decision: Decision): void;
  /** What a filter with a bare `@Catch()` gets in place of the guard's error. */
  readonly forCatchAll?: (error: Error) => Error;
  /** Called with the error about to be thrown, standard or not, where Nest needs help to deliver it. */
  deliver?(error: Error, host: ArgumentsHost): void;
}

/** A refusal is no fault in the code, so whoever logs it has no use for its call stack. */
export function withoutStack<T extends Error>(error: T): T {
  error.stack = `${error.name}: ${error.message}`;
  return error;
}
