import type { HttpResponse } from '../../http/headers.js';
import type { Transport } from './transport.js';

/** Express and Fastify. */
export const httpTransport: Transport = {
  // A library that calls its own handlers and names no context type gets 'http' from Nest.
  covers: ({ kind }, context) => kind === 'http' || isResponse(context.getArgByIndex(1)),
  requestOf: (context) => context.getArgByIndex(0),
  originOf: (context) => context.getArgByIndex(0),
  responseOf: (context) => context.getArgByIndex(1),
  sharesResponse: false,
  translate: (refusal) => refusal,
};

/** Whether a value can take headers. */
export function isResponse(value: unknown): value is HttpResponse {
  const { setHeader, header } = Object(value) as Record<string, unknown>;
  return typeof (setHeader ?? header) === 'function';
}
