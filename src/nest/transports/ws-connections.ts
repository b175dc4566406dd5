import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Type } from '@nestjs/common';
import { exposeServer } from '../internals/gateway-server.js';

const watchedServers = new WeakSet<object>();
const requests = new WeakMap<object, IncomingMessage>();

/** The request that opened a client's connection. socket.io keeps it; on `ws` it takes `watchConnections`. */
export function handshakeOf(client: { request?: IncomingMessage }): IncomingMessage | undefined {
  return requests.get(client) ?? client.request;
}

/** `ws` shows a client's request only once, as it connects. */
export function watchConnections(gateway: Type): Promise<void> {
  return exposeServer(gateway, (server) => watchServer(server as Partial<EventEmitter> | undefined));
}

function watchServer(server: Partial<EventEmitter> | undefined): void {
  if (!server?.on || watchedServers.has(server)) return;
  watchedServers.add(server);
  server.on('connection', (client: object, request?: IncomingMessage) => {
    if (!request) return;
    requests.set(client, request);
    // Once read, the address outlasts the socket, so a client cannot shed it by hanging up.
    void request.socket?.remoteAddress;
  });
}
