import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { digest } from '../../src/core/digest.js';
import { command, context, STRATEGIES } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { connect, type Connection } from '../support/stores.js';

const NOW_MS = 1_800_000_000_000;

describeWith('redisCluster', 'RedisStore on a cluster', (server) => {
  let nodes: Redis[];
  beforeAll(() => {
    nodes = server().ports.map((port) => new Redis(port, '127.0.0.1'));
  });
  beforeEach(() => Promise.all(nodes.map((node) => node.flushall())));
  afterAll(() => nodes.forEach((node) => node.disconnect()));

  describe.each(['ioredisCluster', 'redisCluster'] as const)('through %s', (target) => {
    let connection: Connection;
    beforeAll(async () => {
      connection = await connect(target, server().url);
      await connection.store.open!(context(30_000));
    });
    afterAll(() => connection.close());

    const run = (kind, charges) => connection.store.execute(command(kind, charges, NOW_MS));
    const remaining = async (charges) =>
      (await run('peek', charges)).outcomes.map((outcome) => outcome.remaining);
    const clients = (count) => Array.from({ length: count }, (_, i) => `client-${i}`);

    it("keeps a client's limits and blocks in one slot, and spreads clients over the nodes", async () => {
      const limits = (client) =>
        STRATEGIES.map((strategy) => ({ scope: strategy, strategy, client, limit: 1, blockMs: 5000 }));
      await Promise.all(nodes.map((node) => node.script('FLUSH')));
      await Promise.all(clients(30).map((client) => run('consume', limits(client))));
      const refusals = await Promise.all(clients(30).map((client) => run('consume', limits(client))));

      for (const { outcomes } of refusals) {
        expect(outcomes).toMatchObject(STRATEGIES.map(() => ({ fits: false, risesAtMs: NOW_MS + 5000 })));
      }
      for (const node of nodes) expect(await node.dbsize()).toBeGreaterThan(0);
    });

    it.each(STRATEGIES)('charges %s budgets in different slots together or not at all', async (strategy) => {
      const everyone = { scope: 'all', client: 'everyone', strategy, limit: 25 };
      const own = (client) => ({ scope: 'own', client, strategy, limit: 10 });
      const burst = (client) => Promise.all(clients(40).map(() => run('consume', [own(client), everyone])));

      const answers = (await Promise.all(['a', 'b', 'c'].map(burst))).flat();
      expect(answers.filter(({ outcomes }) => outcomes.every(({ fits }) => fits))).toHaveLength(25);
      const [left, ...ownLeft] = await remaining([everyone, ...['a', 'b', 'c'].map(own)]);
      expect([left, ownLeft[0] + ownLeft[1] + ownLeft[2]]).toEqual([0, 5]);
    });

    it('starts the block of every slot that refuses', async () => {
      const charges = clients(2).map((client) => ({ scope: 'a', client, cost: 11, blockMs: 5000 }));
      const { outcomes } = await run('consume', charges);
      expect(outcomes.map(({ retryAtMs }) => retryAtMs)).toEqual([NOW_MS + 5000, NOW_MS + 5000]);
    });

    it('gives back what one slot was charged when the next cannot be read', async () => {
      await connection.client.set(`rate-limit:{${digest('damaged')}}a`, 'hello');
      const sound = { scope: 'a', client: 'sound' };
      await expect(run('consume', [sound, { scope: 'a', client: 'damaged' }])).rejects.toThrow(/corrupt/);
      expect(await remaining(sound)).toEqual([10]);
    });

    it('answers for the other nodes while one takes no writes', async () => {
      const slots = await Promise.all(
        clients(30).map((client) => nodes[0].cluster('KEYSLOT', digest(client))),
      );
      await nodes[0].call('CLIENT', 'PAUSE', 30_000, 'WRITE');
      const answers = clients(30).map((client) => run('consume', { scope: 'a', client }));
      const elsewhere = await Promise.all(answers.filter((_, i) => slots[i] > 5460));
      await nodes[0].call('CLIENT', 'UNPAUSE');

      expect(elsewhere.length).toBeGreaterThan(10);
      expect(elsewhere.length).toBeLessThan(30);
      for (const { outcomes } of await Promise.all(answers)) expect(outcomes[0].remaining).toBe(9);
    });

    it('keeps all budgets on one node when the prefix has a hash tag', async () => {
      const { store, close } = await connect(target, server().url, { store: { keyPrefix: '{limits}:' } });
      await store
        .execute(
          command(
            'consume',
            clients(16).map((client) => ({ scope: 'a', client })),
          ),
        )
        .finally(close);
      const budgets = await Promise.all(nodes.map(async (node) => (await node.keys('*}a')).length));
      expect(budgets.sort()).toEqual([0, 0, 16]);
    });
  });

  it('names the key to a cluster of redis 4, whose own evalSha would pick a node at random', async () => {
    const { client, close } = await connect('redisCluster', server().url);
    const sendCommand = jest.fn((...parameters) => client.sendCommand(...parameters));
    const astray = () => Promise.reject(new Error('MOVED'));
    const version4 = { getSlotMaster() {}, eval: astray, evalSha: astray, sendCommand };

    const { outcomes } = await new RedisStore(version4)
      .execute(command('consume', { scope: 'a' }))
      .finally(close);
    expect(outcomes[0].remaining).toBe(9);
    expect(sendCommand.mock.lastCall![0]).toContain(`{${digest('client')}}`);
  });
});
