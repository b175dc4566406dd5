import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Type } from '@nestjs/common';

const SERVER_PROPERTY = 'rateLimitServer';
/** What `@WebSocketServer()` puts on a property. */
const SERVER_MARKER = 'websockets:is_socket';

const watchedServers = new WeakSet<object>();
const requests = new WeakMap<object, IncomingMessage>();

/** The request that opened a client's connection. socket.io keeps it; on `ws` it takes `watchConnections`. */
export function handshakeOf(client: { request?: IncomingMessage }): IncomingMessage | undefined {
  return requests.get(client) ?? client.request;
}

/**
 * `ws` shows a client's request only once, as it connects. This gives a gateway the equivalent of a
 * `@WebSocketServer()` setter, which gets the server before any client and leaves the gateway's hooks alone.
 */
export function watchConnections({ prototype }: Type): void {
  if (SERVER_PROPERTY in prototype) return;
  Object.defineProperty(prototype, SERVER_PROPERTY, { enumerable: true, set: watchServer });
  Reflect.defineMetadata(SERVER_MARKER, true, prototype, SERVER_PROPERTY);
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
