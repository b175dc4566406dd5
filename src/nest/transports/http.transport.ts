import type { Transport } from './transport.js';

/** Express and Fastify. */
export const httpTransport: Transport = {
  requestOf: (context) => context.getArgByIndex(0),
  originOf: (context) => context.getArgByIndex(0),
  responseOf: (context) => context.getArgByIndex(1),
  sharesResponse: false,
  refuse: (refusal) => refusal,
};
