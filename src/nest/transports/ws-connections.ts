import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Type } from '@nestjs/common';
import { exposeServer } from '../internals/gateway-server.js';

const watchedServers = new WeakSet<object>();
const requests = new WeakMap<object, IncomingMessage>();

/** Returns the HTTP request that opened a client's connection. On `ws` this works only after `watchConnections`. */
export function handshakeOf(client: { request?: IncomingMessage }): IncomingMessage | undefined {
  return requests.get(client) ?? client.request;
}

/**
 * Records the opening request of each client of this gateway, because `ws` provides it only in the `connection` event.
 */
export function watchConnections(gateway: Type): Promise<void> {
  return exposeServer(gateway, (server) => watchServer(server as Partial<EventEmitter> | undefined));
}

function watchServer(server: Partial<EventEmitter> | undefined): void {
  if (!server?.on || watchedServers.has(server)) return;
  watchedServers.add(server);
  server.on('connection', (client: object, request?: IncomingMessage) => {
    if (!request) return;
    requests.set(client, request);
    // Read the address now, which makes Node cache it. Otherwise a client could hide its address by disconnecting.
    void request.socket?.remoteAddress;
  });
}
