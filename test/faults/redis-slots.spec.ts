import { setTimeout as sleep } from 'node:timers/promises';
import { Cluster } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { hashTagOf, slotOf } from '../../src/stores/redis/slots.js';
import { eventually } from '../support/eventually.js';
import { behindLatency } from '../support/redis-clients.js';
import { command, context } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { call, redisClusteredEndpoint } from '../support/servers/redis.js';
import { connect } from '../support/stores.js';

const cleanUps: (() => unknown)[] = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp();
});

const times = (length, make) => Array.from({ length }, (_, index) => make(index));
const isAdmitted = ({ outcomes }) => outcomes.every(({ fits }) => fits);
let prefixes = 0;

async function open(target, url, { timeoutMs = 30_000, connection = {} } = {}) {
  const keyPrefix = `app-${prefixes++}:`;
  const { store, client, close } = await connect(target, url, { connection, store: { keyPrefix } });
  cleanUps.push(close);
  await store.open!(context(timeoutMs));
  const run = (kind, charges, nowMs?) => store.execute(command(kind, charges, nowMs));
  const used = async (charges, nowMs?) => (await run('peek', charges, nowMs)).outcomes.map((one) => one.used);
  return { client, keyPrefix, run, used };
}

describeWith('redisCluster', 'RedisStore across the slots of a cluster', (server) => {
  it('computes slots as Redis does', async () => {
    for (const key of [
      '',
      'plain',
      '{a}b',
      'x{}{y}',
      'a{b{c}d}',
      'é{ü}',
      hashTagOf({ client: 'a' } as any),
    ]) {
      expect(slotOf(key)).toBe(await call(server().port, 'CLUSTER', 'KEYSLOT', key));
    }
  });

  describe.each([
    ["the store's clock", undefined],
    ["the app's clock", 1_800_000_000_000],
  ])('20 ms away, on %s', (_, nowMs) => {
    it.each([
      ['one address on one account', () => 'ip', () => 'account'],
      ['one address on many accounts', () => 'ip', (i) => `account-${i}`],
      ['many addresses on one account', (i) => `ip-${i}`, () => 'account'],
    ])('admits 5 of 300 logins by %s, in a few round trips', async (_, addressOf, accountOf) => {
      const { natMap, close } = await behindLatency(server().ports, 20);
      const { client, run, used } = await open('ioredisCluster', server().url, { connection: { natMap } });
      cleanUps.push(close);
      const login = (i) => [
        { scope: 'ip', client: addressOf(i), limit: 5, blockMs: 60_000 },
        { scope: 'account', client: accountOf(i), limit: 5, blockMs: 60_000 },
      ];
      const calls = jest.spyOn(client, 'evalsha');

      const answers = await Promise.all(times(300, (i) => run('consume', login(i), nowMs)));

      expect(answers.filter(isAdmitted)).toHaveLength(5);
      const busiest = addressOf(0) === addressOf(1) ? login(0)[0] : login(0)[1];
      const callsOnBusiest = calls.mock.calls.filter((args) =>
        String(args[2]).includes(hashTagOf(busiest as any)),
      );
      expect(callsOnBusiest.length).toBeLessThan(100);
      // Those who were refused paid nothing, and no budget with room was blocked.
      const refused = login(answers.findLastIndex((answer) => !isAdmitted(answer)));
      const expected = refused.map((charge, i) => (charge.client === login(-1)[i].client ? 5 : 0));
      expect(await used(refused, nowMs)).toEqual(expected);
    });
  });

  it('never admits too many, and leaves nothing charged, when processes race across slots', async () => {
    const first = await open('ioredisCluster', server().url);
    const second = new RedisStore(first.client, { keyPrefix: first.keyPrefix });
    const charges = (i) => [
      { scope: 'own', client: `client-${i}` },
      { scope: 'all', client: 'everyone' },
    ];
    const answers = await Promise.all(
      times(40, (i) =>
        i % 2 ? first.run('consume', charges(i)) : second.execute(command('consume', charges(i))),
      ),
    );
    expect(answers.filter(isAdmitted)).toHaveLength(10);
    for (const [i, answer] of answers.entries()) {
      expect(await first.used(charges(i))).toEqual([Number(isAdmitted(answer)), 10]);
    }
  });

  it('admits exactly the maximum when two processes race for the same two slots, each nearer to one', async () => {
    const { client, keyPrefix } = await open('ioredisCluster', server().url);
    const charges = ['address', 'account'].map((name) => ({
      scope: name,
      client: name,
      limit: 5,
      blockMs: 1000,
    }));
    const stores = charges.map((far) => {
      async function evalsha(...args) {
        if (args[2].includes(hashTagOf(far as any))) await sleep(50);
        return client.evalsha(...args);
      }
      return new RedisStore({ isCluster: true, eval: client.eval.bind(client), evalsha }, { keyPrefix });
    });
    for (const store of stores) {
      await store.open(context(30_000));
      await store.execute(command('peek', charges));
    }
    const answers = await Promise.all(times(20, (i) => stores[i % 2].execute(command('consume', charges))));
    expect(answers.filter(isAdmitted)).toHaveLength(5);
  });

  it.each([
    ['fails', () => Promise.reject(new Error('lost')), { message: 'lost' }],
    ["is past the calendar's periods", () => [2 ** 42, 2, 0, 0, 0], { nowMs: 2 ** 42, fits: [false, false] }],
  ])('gives back what one slot was charged when the next %s', async (_, answerInstead, expected) => {
    const { client, run, used } = await open('ioredisCluster', server().url);
    const period = { strategy: 'fixedWindow', periodsMs: [0, 2 ** 42] };
    const charges = ['first', 'next'].map((name) => ({ ...period, scope: name, client: name }));
    const evalsha = client.evalsha.bind(client);
    jest
      .spyOn(client, 'evalsha')
      .mockImplementation(async (...args: any[]) =>
        args[3].endsWith('next') && args.at(-1).includes('consume') ? answerInstead() : evalsha(...args),
      );

    const answer = await run('consume', charges).then(
      ({ nowMs, outcomes }) => ({ nowMs, fits: outcomes.map(({ fits }) => fits) }),
      ({ message }) => ({ message }),
    );
    expect(answer).toEqual(expected);
    expect(await used(charges)).toEqual([0, 0]);
  });

  it('admits a check that looked too large when a place is given back ahead of it', async () => {
    const { run, used } = await open('ioredisCluster', server().url);
    const charges = (leaseId) =>
      ['a', 'b'].map((client) => ({ scope: 'a', client, strategy: 'concurrency', limit: 1, leaseId }));
    const answers = await Promise.all([
      run('consume', charges(1)),
      run('refund', charges(1)),
      run('consume', charges(2)),
    ]);
    expect(answers.map(isAdmitted)).toEqual([true, true, true]);
    expect(await used(charges(3))).toEqual([1, 1]);
  });

  it('sheds a flood on one client, and not its neighbour', async () => {
    const { run } = await open('ioredisCluster', server().url, { timeoutMs: 300_000 });
    const flood = times(15_000, () =>
      run('peek', { scope: 'a', client: 'flood' }).catch(({ reason }) => reason),
    );
    expect(isAdmitted(await run('consume', { scope: 'a', client: 'neighbour' }))).toBe(true);
    expect((await Promise.all(flood)).at(-1)).toBe('overload');
  });

  describe.each(['ioredisCluster', 'redisCluster'] as const)('through %s, while a slot moves', (target) => {
    /** Starts to move the slot of a charge that has a key to another node. Gives the way to finish. */
    async function startMoving(charge) {
      const slot = slotOf(hashTagOf(charge));
      const { ports } = server();
      const counts = await Promise.all(ports.map((port) => call(port, 'CLUSTER', 'COUNTKEYSINSLOT', slot)));
      const from = ports[counts.findIndex(Boolean)];
      const to = ports.find((port) => port !== from)!;
      const [fromId, toId] = await Promise.all(
        [from, to].map(async (port) => String(await call(port, 'CLUSTER', 'MYID'))),
      );
      await call(to, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
      await call(from, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
      const migrate = async (pick: (key: string) => boolean) => {
        const keys = (await call(from, 'CLUSTER', 'GETKEYSINSLOT', slot, 100)) as string[];
        for (const key of keys.filter(pick)) await call(from, 'MIGRATE', '127.0.0.1', to, key, 0, 30_000);
      };
      await migrate((key) => key.endsWith(`}${charge.scope}`));
      const sawTryAgain = async () =>
        expect((await Promise.all(ports.map((port) => call(port, 'INFO', 'errorstats')))).join()).toMatch(
          'TRYAGAIN',
        );
      async function finish() {
        await migrate(() => true);
        for (const port of new Set([to, from, ...ports]))
          await call(port, 'CLUSTER', 'SETSLOT', slot, 'NODE', toId);
      }
      return { sawTryAgain, finish };
    }
    beforeEach(() => Promise.all(server().ports.map((port) => call(port, 'CONFIG', 'RESETSTAT'))));

    it('waits for it, and counts each check once', async () => {
      const { run } = await open(target, server().url);
      const charge = { scope: 'a', client: `waits-${target}` };
      await run('consume', charge);
      const { sawTryAgain, finish } = await startMoving(charge);

      const answers = Promise.all(times(12, () => run('consume', charge)));
      await eventually(sawTryAgain);
      await finish();
      expect((await answers).filter(isAdmitted)).toHaveLength(9);
    });

    it('skips a check that it outlasts, which is no outage', async () => {
      const connection = { retryDelayOnTryAgain: 5 };
      const { run, used } = await open(target, server().url, { timeoutMs: 300, connection });
      const charge = { scope: 'a', client: `skips-${target}` };
      await run('consume', charge);
      const { finish } = await startMoving(charge);

      await expect(run('consume', charge)).rejects.toMatchObject({ reason: 'locked' });
      await finish();
      expect(await used(charge)).toEqual([1]);
    });
  });

  it('keeps out of the automatic pipelines of ioredis, which before 5.11 mix nodes', async () => {
    const { client, run } = await open('ioredisCluster', server().url, {
      connection: { enableAutoPipelining: true },
    });
    const direct = jest.spyOn(client as Cluster, 'evalsha');
    await Promise.all(server().ports.map((port) => call(port, 'SCRIPT', 'FLUSH')));
    const answers = await Promise.all(
      times(30, (i) => run('consume', { scope: 'a', client: `client-${i}` })),
    );
    expect(answers.filter(isAdmitted)).toHaveLength(30);
    expect(direct).not.toHaveBeenCalled();
  });

  it.each(['ioredis', 'redis'])(
    'fails start-up for a plain %s client of one node, and names the fix',
    (target) =>
      expect(open(target, server().url)).rejects.toMatchObject({
        name: 'RateLimitConfigError',
        message: expect.stringMatching(/one node of a Redis Cluster.*new Cluster\(.*createCluster\(/),
      }),
  );
});

describeWith(redisClusteredEndpoint, 'RedisStore with a plain client on a clustered endpoint', (server) => {
  it.each(['ioredis', 'redis'] as const)('works through %s, even if it was never opened', async (target) => {
    const { store, close } = await connect(target, server().url);
    cleanUps.push(close);
    const charges = (i) => ['everyone', `client-${i}`].map((client) => ({ scope: target, client }));
    const answers = await Promise.all(times(30, (i) => store.execute(command('consume', charges(i)))));
    expect(answers.filter(isAdmitted)).toHaveLength(10);
  });
});
