import type { HttpResponse } from '../../http/headers.js';
import { responseOnSocketOf } from '../internals/platform-request.js';
import { isResponse } from './http.transport.js';

const REPLY = Symbol('RateLimitReply');

/** The part of a Fastify app that takes hooks. */
export interface Hookable {
  addHook?(name: 'onRequest', hook: (request: Linked, reply: unknown, done: () => void) => void): unknown;
}

interface Linked {
  /** Express's own link. */
  readonly res?: unknown;
  readonly socket?: object;
  [REPLY]?: unknown;
}

/** Nothing leads from a request to its reply on Fastify. On any other platform, this does nothing. */
export function linkReplies(app: Hookable | undefined): void {
  app?.addHook?.('onRequest', (request, reply, done) => {
    request[REPLY] = reply;
    done();
  });
}

/** The response to an HTTP request, for code that was given the request alone. */
export function responseTo(request: Linked): HttpResponse | undefined {
  return [request[REPLY], request.res, responseOnSocketOf(request)].find(isResponse);
}
