import type { Type } from '@nestjs/common';

const SERVER_PROPERTY = 'rateLimitServer';
/** What `@WebSocketServer()` puts on a property. */
const SERVER_MARKER = 'websockets:is_socket';

type Listener = (server: unknown) => void;

const servers = new WeakMap<object, unknown>();
const LISTENER = Symbol('RateLimitServerListener');

/**
 * Gives a gateway the equivalent of a `@WebSocketServer()` setter, which gets the server before any client
 * and leaves the gateway's hooks alone. `listener` is told at that moment.
 */
export function exposeServer({ prototype }: Type, listener?: Listener): void {
  if (listener) prototype[LISTENER] = listener;
  if (SERVER_PROPERTY in prototype) return;
  Object.defineProperty(prototype, SERVER_PROPERTY, { enumerable: true, set: receive });
  Reflect.defineMetadata(SERVER_MARKER, true, prototype, SERVER_PROPERTY);
}

/** The server that Nest gave to an instance of an exposed gateway. */
export function serverOf(gateway: object): unknown {
  return servers.get(gateway);
}

function receive(this: { [LISTENER]?: Listener }, server: unknown): void {
  servers.set(this, server);
  this[LISTENER]?.(server);
}
