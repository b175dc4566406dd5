import type { Type } from '@nestjs/common';

const SERVER_PROPERTY = 'rateLimitServer';
/** What `@WebSocketServer()` puts on a property. */
const SERVER_MARKER = 'websockets:is_socket';

/**
 * Gives a gateway the equivalent of a `@WebSocketServer()` setter, which gets the server before any client
 * and leaves the gateway's hooks alone.
 */
export function receiveServer<Server>({ prototype }: Type, set: (server: Server) => void): void {
  if (SERVER_PROPERTY in prototype) return;
  Object.defineProperty(prototype, SERVER_PROPERTY, { enumerable: true, set });
  Reflect.defineMetadata(SERVER_MARKER, true, prototype, SERVER_PROPERTY);
}
