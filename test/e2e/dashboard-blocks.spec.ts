import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { statusesOf } from '../support/app.js';
import { budgetIn, SECRET_KEY, startShop } from '../support/dashboard.js';

const CLIENT = '203.0.113.7';

describe('a block that would miss', () => {
  it.each(['203.0.113.0/24', '2001:db8::/32', '2001:db8::/55', '::ffff:203.0.113.0/120'])(
    'of the range %s is refused',
    async (client) => {
      const { act, read } = await startShop();
      await act('block', { client, seconds: 60 }).expect(400, /is a range.*one IPv6 \/56/);
      expect((await read('overview')).blocks.clients).toEqual([]);
    },
  );

  it.each([
    ['203.0.113.7/32', CLIENT, CLIENT],
    ['2001:db8:0:1::/64', '2001:db8::/56', '2001:db8:0:1::9'],
  ])('is not one of %s, which names the client %s', async (typed, client, ip) => {
    const { act, browse } = await startShop();
    expect((await act('block', { client: typed, seconds: 60 })).body.client).toBe(client);
    await browse(ip).expect(429);
  });

  it.each([
    [CLIENT, 'orders', {}, /counts keys, not addresses/],
    [SECRET_KEY, 'default', {}, /counts addresses, not keys/],
    [CLIENT, 'default', { shadow: true }, /in shadow/],
    [CLIENT, 'default', { exempt: [CLIENT] }, /is exempt/],
  ])('of %s under %s, with %j, says why not', async (client, policy, options, message) => {
    const { act } = await startShop(options);
    const { id } = budgetIn(await act('lookup', { client }), policy);
    await act('block', { client, budget: id, seconds: 60 }).expect(400, message);
  });

  it('is not one of an address under a keyed policy that meets requests without a key', async () => {
    const { act, order } = await startShop();
    await order('', '203.0.113.8');
    const { id, terms } = budgetIn(await act('lookup', { client: CLIENT }), 'orders');
    expect(terms).toEqual(['by key or IP']);
    await act('block', { client: CLIENT, budget: id, seconds: 60 }).expect(200);
    await order('', CLIENT).expect(429);
  });
});

describe('the list of active blocks', () => {
  it('has those of a policy, the service and the page, with the time left, until they end', async () => {
    const { act, read, browse, order, service, clock } = await startShop({
      policies: { login: { maxRequests: 1, blockSeconds: [600, 7200] } },
    });
    const listed = async () => (await read('overview')).blocks.clients;
    await statusesOf(6, () => browse('203.0.113.9'));
    await statusesOf(2, async () => (await service.consume({ ip: CLIENT }, 'login'), { status: 0 }));
    await service.block(SECRET_KEY, 900, { maxRequests: 3 });
    const { id } = budgetIn(await act('lookup', { client: 'other' }), 'orders');
    await act('block', { client: 'other', budget: id, seconds: 1234 });

    clock.advance(100_000);
    const key = expect.stringMatching(/^key:/);
    expect(await listed()).toEqual([
      { client: key, blocks: [{ policy: 'orders', leftMs: 1_134_000 }] },
      { client: key, blocks: [{ policy: 'manual', leftMs: 800_000 }] },
      { client: CLIENT, blocks: [{ policy: 'login', leftMs: 500_000 }] },
    ]);
    clock.advance(800_000);
    const [{ client }, ...others] = await listed();
    expect(others).toEqual([]);

    await act('unblock', { client }).expect(200);
    expect(await listed()).toEqual([]);
    await order('other').expect(201);
  });

  it('finds again a block that it did not see made, once the client is refused', async () => {
    const memory = new MemoryStore(100, undefined);
    const storage = { execute: async (command) => memory.execute(command) };
    await (await startShop({ storage })).service.block({ ip: CLIENT }, 600);
    const { browse, read, act } = await startShop({ storage });
    expect((await read('overview')).blocks.clients).toEqual([]);
    await browse(CLIENT).expect(429);
    expect((await read('overview')).blocks.clients).toEqual([
      { client: CLIENT, blocks: [{ policy: 'default', leftMs: 600_000 }] },
    ]);
    await act('unblock', { client: CLIENT }).expect(400, /does not offer.*unblock.*a reset ends one too/);
    memory.close();
  });

  it('lifts a block, keeps what was spent, and logs it', async () => {
    const { act, browse, logs } = await startShop();
    await browse(CLIENT);
    await act('block', { client: CLIENT, seconds: 600 });
    expect(budgetIn(await act('block', { client: CLIENT, seconds: 5 }), 'default').blockedForMs).toBe(
      600_000,
    );
    expect(budgetIn(await act('unblock', { client: CLIENT }), 'default')).toMatchObject({
      blockedForMs: 0,
      remaining: 4,
    });
    expect(logs).toContain(`log: A lifted block from the dashboard: ${CLIENT}, all policies.`);
  });

  it('keeps a block made by hand through a flood, and says that it is incomplete', async () => {
    const { read, service, clock } = await startShop({
      maxRequests: 0,
      blockSeconds: 600,
      logRefusals: false,
    });
    for (let i = 0; i < 300; i++) await service.consume(`early-${i}`);
    await service.block({ ip: CLIENT }, 900);
    for (let i = 0; i < 300; i++) await service.consume(`late-${i}`);
    const { clients, isComplete } = (await read('overview')).blocks;
    expect([clients.length, clients[0].client, isComplete]).toEqual([200, CLIENT, false]);
    clock.advance(600_000);
    expect((await read('overview')).blocks).toMatchObject({
      clients: [{ client: CLIENT }],
      isComplete: true,
    });
  });
});
