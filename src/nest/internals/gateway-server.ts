import type { Type } from '@nestjs/common';
import { loadWebsockets } from '../optional-peers.js';

const SERVER_PROPERTY = 'rateLimitServer';

type Listener = (server: unknown) => void;

const servers = new WeakMap<object, unknown>();
const LISTENER = Symbol('RateLimitServerListener');

/**
 * Makes a gateway class record its server, by adding a setter decorated with `@WebSocketServer()`. Nest calls that
 * before any client connects, and it calls `listener`. The gateway's own hooks are not touched.
 */
export async function exposeServer({ prototype }: Type, listener?: Listener): Promise<void> {
  const { WebSocketServer } = await loadWebsockets();
  if (listener) prototype[LISTENER] = listener;
  if (SERVER_PROPERTY in prototype) return;
  WebSocketServer()(prototype, SERVER_PROPERTY);
  Object.defineProperty(prototype, SERVER_PROPERTY, { enumerable: true, set: receive });
}

/** Returns the server of a gateway instance whose class was passed to `exposeServer`. */
export function serverOf(gateway: object): unknown {
  return servers.get(gateway);
}

function receive(this: { [LISTENER]?: Listener }, server: unknown): void {
  servers.set(this, server);
  this[LISTENER]?.(server);
}
