import type { HttpResponse } from '../../http/headers.js';
import type { Transport } from './transport.js';

/** The transport for HTTP routes on Express and Fastify. */
export const httpTransport: Transport = {
  // Limit other handlers only if they get a response. Nest also says 'http' for a library's calls that name no type.
  covers: ({ kind }, context) => kind === 'http' || isResponse(context.getArgByIndex(1)),
  requestOf: (context) => context.getArgByIndex(0),
  originOf: (context) => context.getArgByIndex(0),
  responseOf: (context) => context.getArgByIndex(1),
  sharesResponse: false,
  translate: (refusal) => refusal,
};

/** Whether a value is an HTTP response, going by whether it has a method to set headers. */
export function isResponse(value: unknown): value is HttpResponse {
  const { setHeader, header } = Object(value) as Record<string, unknown>;
  return typeof (setHeader ?? header) === 'function';
}
