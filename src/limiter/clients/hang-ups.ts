import type { EventEmitter } from 'node:events';
import type { Server, Socket } from 'node:net';

/** Node can tell a peer's address only while it is connected, but remembers one that has been read. */
export function keepPeerAddresses(server: Partial<EventEmitter> | undefined): void {
  for (const event of ['connection', 'secureConnection'])
    server?.on?.(event, (socket: Socket) => void socket.remoteAddress);
}

/** Whether a socket with no address has lost it, unlike a Unix socket or a mock, which never had one. */
export function hasHungUp(socket: object | undefined): boolean {
  const { destroyed, localAddress, server } = Object(socket) as Partial<Socket> & {
    server?: Partial<Server>;
  };
  if (!server) return destroyed === true;
  const listening = server.address?.();
  const isTcp = typeof listening === 'object' && listening !== null;
  // A connection that was reset keeps its local address until Node notices, and destroys it.
  return isTcp && (destroyed === true || localAddress !== undefined);
}
