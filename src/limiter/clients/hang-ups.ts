import type { EventEmitter } from 'node:events';
import type { Server, Socket } from 'node:net';

/**
 * Reads `remoteAddress` on each new connection. Node caches it on the first read, and cannot look it up after
 * the peer has disconnected.
 */
export function keepPeerAddresses(server: Partial<EventEmitter> | undefined): void {
  for (const event of ['connection', 'secureConnection'])
    server?.on?.(event, (socket: Socket) => void socket.remoteAddress);
}

/**
 * Given a socket with no `remoteAddress`, returns true if its peer has disconnected. It returns false for a
 * Unix socket or a mock, which never had an address.
 */
export function hasHungUp(socket: object | undefined): boolean {
  const { destroyed, localAddress, server } = Object(socket) as Partial<Socket> & {
    server?: Partial<Server>;
  };
  if (!server) return destroyed === true;
  const listening = server.address?.();
  const isTcp = typeof listening === 'object' && listening !== null;
  // A TCP connection that the peer has reset is either destroyed already, or still has its `localAddress`.
  return isTcp && (destroyed === true || localAddress !== undefined);
}
