import { once } from 'node:events';
import { type AddressInfo, connect as dial, createServer } from 'node:net';
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { eventually } from '../support/eventually.js';
import { command, context } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { connect, type Connection, createRedisClient } from '../support/stores.js';

const TIMEOUT_MS = 200;

describeWith('redis', 'RedisStore on a troubled connection', (server) => {
  const connections: Connection[] = [];
  let scopes = 0;
  afterEach(() => Promise.all(connections.splice(0).map(({ close }) => close())));

  async function open(target, timeoutMs, url = server().url) {
    const connection = await connect(target, url);
    connections.push(connection);
    const { store, client } = connection;
    await store.open!(context(timeoutMs));
    const charge = { scope: `scope-${scopes++}`, limit: 1000 };
    const spent = async () => 1000 - (await store.execute(command('peek', charge))).outcomes[0].remaining;
    return { store, client, charge, spent };
  }

  /** Replaces the connection of an `ioredis` client, after which it repeats the calls that got no reply. */
  async function reconnect(client) {
    client.disconnect(true);
    await once(client, 'ready');
  }

  /** Submits a check, and gives up on it after the timeout as the limiter would. */
  async function abandon(store, charge) {
    const check = command('consume', charge);
    const answer = store.execute(check).catch((error) => error);
    const dueMs = performance.now() + 2 * TIMEOUT_MS;
    await eventually(() => expect(performance.now()).toBeGreaterThan(dueMs));
    check.abandoned = true;
    return { answer };
  }

  describe.each(['ioredis', 'redis'] as const)('through %s', (target) => {
    it('waits at start-up for a client that is still connecting, and has no offline queue', async () => {
      const options = target === 'ioredis' ? { enableOfflineQueue: false } : { disableOfflineQueue: true };
      const { client, close } = createRedisClient(target, server().url, options);
      const store = new RedisStore(client);
      connections.push({ store, close });
      void client.connect();
      await expect(store.open(context(TIMEOUT_MS))).resolves.toBeUndefined();
    });

    it('names the command that an ACL user lacks', async () => {
      const { client } = await open('ioredis', 30_000);
      await client.acl('SETUSER', 'limits', 'on', '>secret', '~*', '+@all', '-hscan');
      const { store } = await open(target, 30_000, server().url.replace('//', '//limits:secret@'));
      await expect(store.records!.list('overrides')).rejects.toThrow(/HSCAN/i);
    });

    it('does not notice SCRIPT FLUSH during traffic', async () => {
      const { store, charge, spent } = await open(target, 30_000);
      const admin = new Redis(server().url);
      const traffic = Array.from({ length: 100 }, async (_, caller) => {
        for (let i = 0; i < 8; i++) {
          if (caller % 40 === 0) await admin.script('FLUSH');
          await store.execute(command('consume', charge));
        }
      });
      await Promise.all(traffic).finally(() => admin.disconnect());
      expect(await spent()).toBe(800);
    });

    it('does not charge a check that timed out when a frozen server wakes', async () => {
      const { store, charge, spent } = await open(target, TIMEOUT_MS);
      server().freeze();
      const { answer } = await abandon(store, charge).finally(() => server().thaw());
      expect(await answer).toMatchObject({ name: 'StoreUnavailableError' });
      expect(await spent()).toBe(0);
    });

    it("does not charge a check that timed out in the client's offline queue", async () => {
      const { store, client, charge, spent } = await open(target, TIMEOUT_MS);
      await store.execute(command('consume', charge));
      await server().kill();
      await eventually(() => expect(client.isReady ?? client.status === 'ready').toBe(false));
      const { answer } = await abandon(store, charge).finally(() => server().restart());
      expect(await answer).toBeInstanceOf(Error);
      expect(await eventually(spent)).toBe(1);
    });

    it('still applies a check that is overdue but awaited, as after a stall of the event loop', async () => {
      const { store, charge, spent } = await open(target, TIMEOUT_MS);
      const answer = store.execute(command('consume', charge));
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 * TIMEOUT_MS);
      expect((await answer).outcomes[0].fits).toBe(true);
      expect(await spent()).toBe(1);
    });

    it('finishes the checks in flight on close, and leaves the client open', async () => {
      const { store, client, charge } = await open(target, 30_000);
      let answered = 0;
      for (let i = 0; i < 200; i++) void store.execute(command('consume', charge)).then(() => answered++);
      await store.close!();
      expect(answered).toBe(200);
      expect(await client.ping()).toBe('PONG');
    });
  });

  it('charges once, and answers, when ioredis repeats calls whose replies were lost', async () => {
    let losing = false;
    let cut = () => {};
    const proxy = createServer((near) => {
      const far = dial(server().port, '127.0.0.1');
      near.on('error', () => {}).on('close', () => far.destroy());
      far.on('error', () => {}).on('data', (reply) => losing || near.write(reply));
      near.pipe(far);
      cut = () => near.destroy();
    }).listen(0, '127.0.0.1');
    await once(proxy, 'listening');
    const { port } = proxy.address() as AddressInfo;
    const { store, charge, spent } = await open('ioredis', 30_000, `redis://127.0.0.1:${port}`);
    const direct = (await open('ioredis', 30_000)).store;

    try {
      losing = true;
      const answers = Promise.all(
        Array.from({ length: 70 }, () => store.execute(command('consume', charge))),
      );
      await eventually(async () =>
        expect((await direct.execute(command('peek', charge))).outcomes[0].remaining).toBe(930),
      );
      cut();
      losing = false;

      const remaining = (await answers).map(({ outcomes }) => outcomes[0].remaining);
      expect(remaining).toEqual(Array.from({ length: 70 }, (_, i) => 999 - i));
      expect(await spent()).toBe(70);
    } finally {
      proxy.close();
    }
  });

  it.each([
    ['was not applied, while a receipt would still be there', 55_000, true, 'abandoned'],
    ['may have been applied, once a receipt would be gone', 65_000, true, undefined],
    ['was not applied, however late, if it cannot have been repeated', 65_000, false, 'abandoned'],
  ])('says that a late check %s', async (_, lateMs, isRepeat, reason) => {
    const { store, client, charge } = await open('ioredis', TIMEOUT_MS);
    await store.execute(command('consume', charge));
    const receiptTtlsMs = await Promise.all((await client.keys('*receipt*')).map((key) => client.pttl(key)));
    expect(Math.max(...receiptTtlsMs)).toBeGreaterThan(55_000);

    const check = command('consume', charge);
    jest.spyOn(client, 'evalsha').mockImplementation(async () => {
      if (isRepeat) await reconnect(client);
      check.abandoned = true;
      return [Date.now() + lateMs];
    });
    const error = await store.execute(check).catch((thrown) => thrown);
    expect([error.name, error.reason]).toEqual(['StoreUnavailableError', reason]);
  });

  it('does not send a refund again that may have been applied before its receipt expired', async () => {
    const { store, client, charge, spent } = await open('ioredis', 30_000);
    const [{ lapsesAtMs }] = (await store.execute(command('consume', { ...charge, cost: 5 }))).outcomes;
    const { evalsha } = client;
    // The client repeats the call after two minutes, as the first reply was lost.
    jest.spyOn(client, 'evalsha').mockImplementationOnce(async (...call) => {
      const [serverMs] = await evalsha.apply(client, call);
      await reconnect(client);
      jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 120_000);
      return [serverMs + 120_000];
    });

    const answer = await store.execute(command('refund', { ...charge, lapsesAtMs })).catch((error) => error);
    jest.restoreAllMocks();

    expect(await spent()).toBe(4);
    expect(answer.message).toContain('too late to tell');
  });

  it('gets an overdue command through to a server that is further away than a tenth of the timeout', async () => {
    const { store, client, charge, spent } = await open('ioredis', TIMEOUT_MS);
    const evalsha = client.evalsha.bind(client);
    let calls = 0;
    jest.spyOn(client, 'evalsha').mockImplementation(async (...call) => {
      if (++calls > 100) throw new Error('every call is late');
      await sleep(calls === 1 ? TIMEOUT_MS : TIMEOUT_MS / 8);
      return evalsha(...call);
    });

    await store.execute(command('consume', charge));

    expect(await spent()).toBe(1);
  });

  it('reports a server that is out of memory as an error of the store, not of a budget', async () => {
    const { store, client, charge, spent } = await open('ioredis', 30_000);
    await client.config('SET', 'maxmemory', '1');
    await expect(store.execute(command('consume', charge))).rejects.toMatchObject({
      reason: 'down',
      message: expect.stringContaining('OOM'),
    });
    await client.config('SET', 'maxmemory', '0');
    expect(await spent()).toBe(0);
  });
});
