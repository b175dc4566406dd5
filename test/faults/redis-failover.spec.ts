import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { createSentinel } from 'redis';
import { hashTagOf, slotOf } from '../../src/stores/redis/slots.js';
import { eventually } from '../support/eventually.js';
import { command, context } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { call, redisClusterWithReplica, redisSentinel, SENTINEL_GROUP } from '../support/servers/redis.js';
import { connect, type Connection } from '../support/stores.js';

const TIMEOUT_MS = 1000;

const budgets = Array.from({ length: 40 }, (_, i) => ({ scope: 'a', client: `client-${i}`, limit: 1e6 }));
const isOnFirstNode = (charge) => slotOf(hashTagOf(charge)) <= 5460;
const [onFirst, alsoOnFirst, untouchedOnFirst] = budgets.filter(isOnFirstNode);
const [elsewhere, everyone] = budgets.filter((charge) => !isOnFirstNode(charge));

/** Gives up after the timeout, as the limiter does. */
async function usedAfter(store, kind, charges): Promise<number> {
  const sent = command(kind, charges);
  let timer;
  const timeout = new Promise(
    (_, reject) => (timer = setTimeout(reject, TIMEOUT_MS, new Error('timed out'))),
  );
  try {
    return (await Promise.race([store.execute(sent), timeout])).outcomes[0].used;
  } finally {
    sent.abandoned = true;
    clearTimeout(timer);
  }
}

/** Resolves once the replica has all that its master has. */
const replicated = (masterPort, replicaPort) =>
  eventually(async () => {
    const offsetOf = async (port) => /master_repl_offset:(\d+)/.exec(String(await call(port, 'INFO')))![1];
    expect(await offsetOf(replicaPort)).toBe(await offsetOf(masterPort));
  });

describe.each([
  ['ioredisCluster', 'kill'],
  ['ioredisCluster', 'freeze'],
  ['redisCluster', 'kill'],
  ['redisCluster', 'freeze'],
] as const)('%s, after a %s of one master', (target, harm) => {
  describeWith(redisClusterWithReplica, 'RedisStore', (server) => {
    let connection: Connection;
    afterEach(() => connection.close());

    it('skips its checks at once, serves the others, and goes on from its counts when it is back', async () => {
      const { ports, daemons, url } = server();
      connection = await connect(target, url);
      const { store } = connection;
      const warn = jest.fn();
      await store.open!({ ...context(TIMEOUT_MS), warn });
      await eventually(() => usedAfter(store, 'peek', [onFirst, elsewhere, everyone]));
      expect(await usedAfter(store, 'consume', onFirst)).toBe(1);
      await replicated(ports[0], ports[3]);

      await daemons[0][harm]();
      // This one stands ahead of all later checks on the budget that everyone shares.
      const caught = usedAfter(store, 'consume', [alsoOnFirst, everyone]).catch((error) => error);
      await eventually(async () => {
        await usedAfter(store, 'peek', elsewhere);
        expect(warn).toHaveBeenCalledWith(expect.stringContaining(`127.0.0.1:${ports[0]}`));
      });
      expect(await usedAfter(store, 'consume', [everyone, elsewhere])).toBe(1);
      expect(await caught).toBeInstanceOf(Error);
      for (const charges of [onFirst, untouchedOnFirst, [everyone, onFirst]]) {
        await expect(usedAfter(store, 'consume', charges)).rejects.toMatchObject({ reason: 'locked' });
      }

      if (harm === 'freeze') daemons[0].thaw();
      else await call(ports[3], 'CLUSTER', 'FAILOVER', 'TAKEOVER');
      expect(await eventually(() => usedAfter(store, 'peek', onFirst))).toBe(1);
      expect(await usedAfter(store, 'consume', [alsoOnFirst, everyone])).toBe(1);
      expect(await usedAfter(store, 'peek', everyone)).toBe(2);
    });
  });
});

const SENTINEL_CLIENTS = {
  async ioredis(node) {
    const client = new Redis({ sentinels: [node], name: SENTINEL_GROUP }).on('error', () => {});
    return { client, close: () => client.disconnect() };
  },
  async redis(node) {
    const client = createSentinel({ sentinelRootNodes: [node], name: SENTINEL_GROUP }).on('error', () => {});
    await client.connect();
    return { client, close: () => client.destroy() };
  },
};

describe.each(Object.entries(SENTINEL_CLIENTS))('a Sentinel client of %s', (_, create) => {
  describeWith(redisSentinel, 'RedisStore', (server) => {
    it('goes on from its counts after a failover, and charges nothing that timed out', async () => {
      const { ports, daemons } = server();
      const { client, close } = await create({ host: '127.0.0.1', port: ports[2] });
      try {
        const store = new RedisStore(client);
        await store.open(context(TIMEOUT_MS));
        await Promise.all([1, 2, 3].map(() => usedAfter(store, 'consume', onFirst)));
        await replicated(ports[0], ports[1]);

        await daemons[0].kill();
        await expect(usedAfter(store, 'consume', onFirst)).rejects.toThrow();
        expect(await eventually(() => usedAfter(store, 'peek', onFirst), 40_000)).toBe(3);
        expect(await usedAfter(store, 'consume', onFirst)).toBe(4);
      } finally {
        await close();
      }
    });
  });
});
