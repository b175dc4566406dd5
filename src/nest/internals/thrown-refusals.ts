import type { ArgumentsHost } from '@nestjs/common';
import { from, mergeMap } from 'rxjs';
import { loadMicroservices, loadWebsockets } from '../optional-peers.js';

// `enforce()` does not know which call it serves, and Nest has no public hook around an app's exception
// filters: a filter of ours would hide the error from the app's, or be hidden by them, and an interceptor
// or async context would slow every call. So these wrap the methods that hand errors to filters, and the
// default filters. Errors that did not come from `enforce()` pass untouched.

/** What is left to do for a refusal once the call that it ends is known. */
export interface ThrownRefusal {
  /** Runs before the app's filters. */
  writeHeaders(host: ArgumentsHost): void;
  /** What Nest's default filter gets in its place, outside HTTP. */
  translate(host: ArgumentsHost): Promise<Error>;
}

type ErrorMethod = (error: Error, host: ArgumentsHost) => unknown;

const refusals = new WeakMap<object, ThrownRefusal>();
const wrapped = new WeakSet<object>();

export function markThrown(error: Error, refusal: ThrownRefusal): Error {
  refusals.set(error, refusal);
  return error;
}

export async function hookHttpErrors(): Promise<void> {
  const { ExceptionsHandler } = await import('@nestjs/core/exceptions/exceptions-handler.js');
  writeHeadersAhead(ExceptionsHandler.prototype);
}

export async function hookGraphqlErrors(): Promise<void> {
  const { ExternalExceptionsHandler } =
    await import('@nestjs/core/exceptions/external-exceptions-handler.js');
  const { ExternalExceptionFilter } = await import('@nestjs/core/exceptions/external-exception-filter.js');
  writeHeadersAhead(ExternalExceptionsHandler.prototype);
  translateAhead(ExternalExceptionFilter.prototype, (translated, report) => translated.then(report));
}

export async function hookWsErrors(): Promise<void> {
  const { BaseWsExceptionFilter } = await loadWebsockets();
  translateAhead(BaseWsExceptionFilter.prototype, (translated, report) => translated.then(report));
}

export async function hookRpcErrors(): Promise<void> {
  const { BaseRpcExceptionFilter } = await loadMicroservices();
  translateAhead(BaseRpcExceptionFilter.prototype, (translated, report) =>
    from(translated).pipe(mergeMap((error) => report(error) as Promise<never>)),
  );
}

function writeHeadersAhead(handler: { next: ErrorMethod }): void {
  if (wrapped.has(handler)) return;
  wrapped.add(handler);
  const { next } = handler;
  handler.next = function (error, host) {
    refusals.get(error)?.writeHeaders(host);
    return next.call(this, error, host);
  };
}

/** `defer` waits for the translation in the form that this filter's caller expects. */
function translateAhead(
  filter: { catch: ErrorMethod },
  defer: (translated: Promise<Error>, report: (error: Error) => unknown) => unknown,
): void {
  if (wrapped.has(filter)) return;
  wrapped.add(filter);
  const { catch: original } = filter;
  filter.catch = function (thrown, host) {
    const report = (error: Error): unknown => original.call(this, error, host);
    const refusal = refusals.get(thrown);
    return refusal ? defer(refusal.translate(host), report) : report(thrown);
  };
}
