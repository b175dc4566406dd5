import type { HttpResponse } from '../../http/headers.js';
import { responseOnSocketOf } from '../internals/platform-request.js';
import { isResponse } from './http.transport.js';

const REPLY = Symbol('RateLimitReply');

/** The part of a Fastify app that takes hooks. */
export interface Hookable {
  addHook?(name: 'onRequest', hook: (request: Linked, reply: unknown, done: () => void) => void): unknown;
}

interface Linked {
  /** The response, which Express puts on its request. */
  readonly res?: unknown;
  readonly socket?: object;
  [REPLY]?: unknown;
}

/** Adds a Fastify hook that stores each reply on its request, for `responseTo`. On other platforms it does nothing. */
export function linkReplies(app: Hookable | undefined): void {
  app?.addHook?.('onRequest', (request, reply, done) => {
    request[REPLY] = reply;
    done();
  });
}

/** Finds the response that belongs to an HTTP request, for code that was given only the request. */
export function responseTo(request: Linked): HttpResponse | undefined {
  return [request[REPLY], request.res, responseOnSocketOf(request)].find(isResponse);
}
