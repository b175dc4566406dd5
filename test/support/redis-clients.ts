import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';
import { startRelay } from './relay.js';

export const REDIS_TARGETS = ['ioredis', 'redis', 'ioredisCluster', 'redisCluster'] as const;

/** A client library, for one server or for a cluster. */
export type RedisTarget = (typeof REDIS_TARGETS)[number];

function create(target: RedisTarget, url: string, options: object) {
  switch (target) {
    case 'ioredis':
      return new Redis(url, { lazyConnect: true, ...options });
    case 'ioredisCluster':
      return new Cluster([url], { lazyConnect: true, ...options });
    case 'redis':
      return createClient({ url, ...options });
    case 'redisCluster':
      return createCluster({ rootNodes: [{ url }], ...options });
  }
}

/** A client with its library's defaults, not yet connected. `close` works even while the server is down. */
export function createRedisClient(target: RedisTarget, url: string, options: object = {}) {
  const client: any = create(target, url, options);
  client.on('error', () => {}); // Each failed reconnection emits one.
  const close = async () => {
    if (target.startsWith('ioredis')) client.disconnect();
    else if (client.isOpen) await client.destroy();
  };
  return { client, close };
}

/** Puts a relay before each node of a cluster. `natMap` is the option that sends `ioredis` through them. */
export async function behindLatency(ports: readonly number[], latencyMs: number) {
  const relays = await Promise.all(
    ports.map((port) => startRelay(`redis://127.0.0.1:${port}`, { latencyMs })),
  );
  const natMap = Object.fromEntries(
    relays.map(({ port }, i) => [`127.0.0.1:${ports[i]}`, { host: '127.0.0.1', port }]),
  );
  return { natMap, close: () => Promise.all(relays.map(({ close }) => close())) };
}
