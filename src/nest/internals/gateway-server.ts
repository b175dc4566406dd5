import type { Type } from '@nestjs/common';
import { loadWebsockets } from '../optional-peers.js';

const SERVER_PROPERTY = 'rateLimitServer';

type Listener = (server: unknown) => void;

const servers = new WeakMap<object, unknown>();
const LISTENER = Symbol('RateLimitServerListener');

/**
 * Gives a gateway a setter decorated with `@WebSocketServer()`, which gets the server before any client
 * and leaves the gateway's hooks alone. `listener` is told at that moment.
 */
export async function exposeServer({ prototype }: Type, listener?: Listener): Promise<void> {
  const { WebSocketServer } = await loadWebsockets();
  if (listener) prototype[LISTENER] = listener;
  if (SERVER_PROPERTY in prototype) return;
  WebSocketServer()(prototype, SERVER_PROPERTY);
  Object.defineProperty(prototype, SERVER_PROPERTY, { enumerable: true, set: receive });
}

/** The server that Nest gave to an instance of an exposed gateway. */
export function serverOf(gateway: object): unknown {
  return servers.get(gateway);
}

function receive(this: { [LISTENER]?: Listener }, server: unknown): void {
  servers.set(this, server);
  this[LISTENER]?.(server);
}
