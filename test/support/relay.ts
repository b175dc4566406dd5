import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

export type Relay = Awaited<ReturnType<typeof startRelay>>;

interface RelayOptions {
  latencyMs?: number;
  /** Decides when each reply is passed on, in place of `latencyMs`. */
  hold?(deliver: () => void): void;
}

/** A loopback relay in front of a server. It counts round trips, and can delay or lose what passes. */
export async function startRelay(serverUrl: string, options: RelayOptions = {}) {
  const { latencyMs, hold = (deliver) => (latencyMs ? setTimeout(deliver, latencyMs) : deliver()) } = options;
  const target = new URL(serverUrl);
  const sockets = new Set<Socket>();
  let isFrozen = false;

  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: '127.0.0.1', port: Number(target.port), noDelay: true });
    let isAnswered = true;
    client.on('data', (bytes) => {
      if (isAnswered) relay.roundTrips++;
      isAnswered = false;
      relay.onRequest?.(bytes);
      if (!relay.losesRequests) upstream.write(bytes);
    });
    upstream.on('data', (bytes) => {
      isAnswered = true;
      if (!relay.losesReplies) hold(() => client.write(bytes));
    });
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      if (isFrozen) socket.pause();
      socket.on('error', () => {});
      socket.on('close', () => sockets.delete(socket) && other.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const { port } = server.address() as AddressInfo;
  const relay = {
    port,
    url: Object.assign(new URL(serverUrl), { port }).href,
    /** How often a client has spoken after an answer, or for the first time. */
    roundTrips: 0,
    losesRequests: false,
    losesReplies: false,
    onRequest: undefined as ((bytes: Buffer) => void) | undefined,
    /** Breaks the connections that are open. New ones are accepted. */
    cut: () => sockets.forEach((socket) => socket.destroy()),
    /** Holds back all bytes, in both directions, until `thaw` delivers them late. */
    freeze() {
      isFrozen = true;
      for (const socket of sockets) socket.pause();
    },
    thaw() {
      isFrozen = false;
      for (const socket of sockets) socket.resume();
    },
    /** Breaks the connections that are open, and shuts the port. */
    async close() {
      relay.cut();
      await once(server.close(), 'close');
    },
    /** Listens on the same port again after `close`. */
    async reopen() {
      await once(server.listen(port, '127.0.0.1'), 'listening');
    },
  };
  return relay;
}
