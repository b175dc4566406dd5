import type { ArgumentsHost } from '@nestjs/common';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import type { HttpResponse } from '../../http/headers.js';

const writers = new WeakMap<object, (response: HttpResponse) => void>();
let isListening = false;

/**
 * Gives headers to whichever HTTP response ends up reporting `error`.
 *
 * The service does not know which request it serves, and Nest has no public hook that runs before an
 * app's exception filters: a filter of ours would hide the error from the app's, or be hidden by them,
 * and an interceptor or async context would slow every route. So the first refusal wraps the method
 * that hands errors to filters. Errors that did not come through here pass untouched.
 */
export function attachHeaders(error: Error, write: (response: HttpResponse) => void): Error {
  writers.set(error, write);
  if (!isListening) {
    isListening = true;
    const { next } = ExceptionsHandler.prototype;
    ExceptionsHandler.prototype.next = function (exception: Error, host: ArgumentsHost): void {
      writers.get(exception)?.(host.switchToHttp().getResponse());
      next.call(this, exception, host);
    };
  }
  return error;
}
