import { CommandSkippedError } from '../../src/core/errors.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { describeWith } from '../support/servers/index.js';
import { PLATFORMS, statusesOf } from '../support/app.js';
import { budgetIn, SECRET_KEY, startShop } from '../support/dashboard.js';
import { eventually } from '../support/eventually.js';
import { connect } from '../support/stores.js';

describe.each(PLATFORMS)("the dashboard's actions on %s", (platform) => {
  it.each([
    ['203.0.113.7', ' 203.0.113.7 '],
    ['203.0.113.7', '::ffff:203.0.113.7'],
    ['2001:db8:0:1::5', '2001:DB8::/56'],
  ])('looks up and resets %s, typed as %p', async (ip, client) => {
    const { act, browse } = await startShop({}, { platform });
    await statusesOf(5, () => browse(ip));
    expect(budgetIn(await act('lookup', { client }), 'default')).toMatchObject({
      remaining: 0,
      retryAfterMs: 60_000,
    });
    expect(budgetIn(await act('reset', { client }), 'default')).toMatchObject({
      remaining: 5,
      retryAfterMs: 0,
    });
    await browse(ip).expect(200);
  });

  it.each([SECRET_KEY, 'k'.repeat(200)])('acts on a key, typed or picked by its fingerprint', async (key) => {
    const { act, read, order, logs } = await startShop({}, { platform });
    await statusesOf(3, () => order(key));
    const [{ client }] = (await read('overview')).refused;
    const typed = await act('lookup', { client: key });
    expect(typed.body).toEqual((await act('lookup', { client })).body);

    await act('reset', { client }).expect(200);
    await order(key).expect(201);
    await act('block', { client: key, seconds: 600 }).expect(200);
    await order(key).expect(429).expect('Retry-After', '600');
    expect(logs).toContain(`log: A block of 600 s from the dashboard: ${client}, all policies.`);
    expect(typed.text + logs.join()).not.toContain(key);
  });
});

it('shows and resets each length of a computed window, with amounts above 10^9', async () => {
  const { act, http } = await startShop({
    maxRequests: 5e9,
    cost: 3e9,
    windowSeconds: (req) => req.query.seconds,
  });
  const browse = (seconds: number) =>
    http.get('/shop').query({ seconds }).set('X-Forwarded-For', '203.0.113.7');
  for (const seconds of [30, 3600]) await browse(seconds).expect(200);
  await browse(30).expect(429);

  const { body } = await act('lookup', { client: '203.0.113.7' });
  expect(body.budgets.filter(({ policy }: any) => policy === 'default')).toMatchObject(
    [30, 3600].map((windowSeconds) => ({ windowSeconds, spent: 3e9, remaining: 2e9 })),
  );
  await act('reset', { client: '203.0.113.7' }).expect(200);
  for (const seconds of [30, 3600]) await browse(seconds).expect(200);
});

it('leaves the end of a period alone when it cannot compute the anchor', async () => {
  const { act, browse, clock } = await startShop({
    period: 'month',
    anchor: (req) => req.ip && '2027-01-20',
  });
  clock.set(Date.parse('2027-02-10'));
  await browse('203.0.113.7');
  const lookUp = async () => budgetIn(await act('lookup', { client: '203.0.113.7' }), 'default');
  expect(await lookUp()).toMatchObject({ spent: 1, resetAtMs: Date.parse('2027-02-20') });
  clock.set(Date.parse('2027-02-20'));
  expect(await lookUp()).toMatchObject({ spent: 0 });
});

it('acts on one budget alone, and on a key that looks like an address', async () => {
  const { act, order, browse, service } = await startShop();
  const query = { client: '203.0.113.7', asKey: true };
  const { id } = budgetIn(await act('lookup', query), 'orders');
  await act('block', { ...query, budget: id, seconds: 60 }).expect(200);
  await order('203.0.113.7').expect(429);
  await browse('203.0.113.7').expect(200);
  expect((await service.peek('203.0.113.7')).allowed).toBe(true);
});

it('resets a perRoute policy on every route, and an unnamed limit of a manual check', async () => {
  const { act, browse, service } = await startShop({ perRoute: true, maxRequests: 1 });
  const sendText = () => service.consume({ ip: '203.0.113.7' }, { maxRequests: 1, windowSeconds: 600 });
  await browse('203.0.113.7');
  await sendText();
  const { body } = await act('lookup', { client: '203.0.113.7' });
  expect(body.budgets.filter(({ spent }: any) => spent > 0)).toMatchObject([
    { policy: 'default', route: 'ShopController.browse' },
    { policy: 'manual' },
  ]);
  await act('reset', { client: '203.0.113.7' });
  await browse('203.0.113.7').expect(200);
  expect((await sendText()).allowed).toBe(true);
});

it.each([
  ['fixedWindow', 1],
  ['slidingWindow', 1],
  ['tokenBucket', null],
] as const)('makes up no maximum for a computed %s', async (strategy, spent) => {
  const { act, browse } = await startShop({ strategy, maxRequests: (req) => req.headers && 3 });
  const lookUp = async () => budgetIn(await act('lookup', { client: '203.0.113.7' }), 'default');
  await browse('203.0.113.7');
  expect(await lookUp()).toMatchObject({ maxRequests: null, remaining: null, spent });
  await statusesOf(3, () => browse('203.0.113.7'));
  expect(await lookUp()).toMatchObject({ maxRequests: 3, remaining: 0 });
});

it.each([
  ['2001:db8::1', true],
  ['2001:db8::2', false],
  ['2001:db8::/56', false],
  ['2001:db8:1::/56', true],
])('says whether %s is exempt', async (client, exempt) => {
  const { act } = await startShop({ exempt: ['2001:db8::/127', '2001:db8:1::/48'] });
  expect((await act('lookup', { client })).body.exempt).toBe(exempt);
});

it('says when an address is exempt', async () => {
  const { act } = await startShop({ exempt: ['10.0.0.0/8'] });
  expect((await act('lookup', { client: '10.1.2.3' })).body.exempt).toBe(true);
  expect((await act('lookup', { client: '203.0.113.7' })).body.exempt).toBe(false);
});

it.each([
  ['lookup', {}, /Send JSON with a client/],
  ['lookup', { client: ' ' }, /Give an IP address/],
  ['lookup', { client: [SECRET_KEY] }, /Give an IP address/],
  ['lookup', { client: SECRET_KEY.repeat(2000) }, /at most 16384/],
  ['lookup', { client: 'key:0123456789' }, /not tracking key:0123456789/],
  ['reset', { client: SECRET_KEY, budget: 'none' }, /Invalid budget/],
  ['block', { client: SECRET_KEY }, /Invalid seconds/],
  ['block', { client: SECRET_KEY, seconds: -1 }, /Invalid seconds/],
])('explains a bad %s (%#) without repeating the key', async (action, body, message) => {
  const { act } = await startShop();
  const { text } = await act(action, body).expect(400, message);
  expect(text).not.toContain(SECRET_KEY);
});

it.each([
  [new Error('lost'), /may or may not have taken effect/, 1],
  [new CommandSkippedError('locked', 'held'), /busy, so nothing was changed/, 0],
])('says what became of a block that the store answers with %p', async (error, message, logged) => {
  const memory = new MemoryStore(100, undefined);
  const execute = async (command) =>
    command.kind === 'block' ? Promise.reject(error) : memory.execute(command);
  const { act, logs } = await startShop({ storage: { execute } });
  await act('block', { client: SECRET_KEY, seconds: 60 }).expect(503, message);
  expect(logs.filter((line) => /A block.*did not confirm/.test(line))).toHaveLength(logged);
  memory.close();
});

describeWith('redis', 'the dashboard on a shared store', (server) => {
  async function startNode() {
    const { store, close } = await connect('ioredis', server().url);
    closers.push(close);
    return startShop({ storage: store, storeTimeoutMs: 2000 });
  }
  const closers: (() => Promise<void>)[] = [];
  afterAll(() => Promise.all(closers.map((close) => close())));

  it("shows its own traffic, and acts on every node's budgets", async () => {
    const [here, there] = [await startNode(), await startNode()];
    await statusesOf(5, () => there.browse('203.0.113.7'));
    expect((await here.read('overview')).nearLimit).toEqual([]);
    expect(budgetIn(await here.act('lookup', { client: '203.0.113.7' }), 'default').remaining).toBe(0);
    await here.act('reset', { client: '203.0.113.7' }).expect(200);
    await there.browse('203.0.113.7').expect(200);
  });

  it('stays up through an outage, and says what it cannot do', async () => {
    const { read, act, order } = await startNode();
    expect((await read('overview')).store).toMatchObject({
      shared: true,
      up: true,
      latency: { meanMs: expect.any(Number) },
      outage: null,
    });
    await server().freeze();
    try {
      expect((await read('overview')).store).toMatchObject({ up: false, outage: { endMs: null } });
      expect((await act('lookup', { client: 'a' })).body.degraded).toBe(true);
      await statusesOf(35, () => act('reset', { client: 'a' }).expect(503, /store is down/));
      await act('block', { client: 'a', seconds: 60 }).expect(503, /nothing was changed/);
      await act('override', { client: null, policy: 'orders', maxRequests: 0 }).expect(
        503,
        /nothing was changed/,
      );
      await order('a').expect(201);
    } finally {
      await server().thaw();
    }
    await eventually(async () => expect((await read('overview')).store.up).toBe(true));
    await order('a').expect(201);
  });
});
