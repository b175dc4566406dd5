import { Controller, Get, Module, VERSION_NEUTRAL, Version, VersioningType } from '@nestjs/common';
import { RouterModule } from '@nestjs/core';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { PLATFORMS, statusesOf } from '../support/app.js';
import { budgetIn, OPERATOR, OperatorGuard, SECRET_KEY, startShop, totalsOf } from '../support/dashboard.js';

const MINUTE_MS = 60_000;

describe.each(PLATFORMS)("the dashboard's figures on %s", (platform) => {
  it('lists each route with the limits that apply to it', async () => {
    const { read } = await startShop({}, { platform });
    const byIp = { policy: 'default', maxRequests: 5, windowSeconds: 60, terms: ['by IP'] };
    const byKey = { policy: 'orders', maxRequests: 2, terms: ['by key'] };
    expect(await read('routes')).toMatchObject([
      { name: 'ShopController.browse', method: 'GET', paths: ['/shop'], limits: [byIp] },
      { name: 'ShopController.order', method: 'POST', paths: ['/shop/orders'], limits: [byIp, byKey] },
      { name: 'ShopController.health', method: 'GET', paths: ['/shop/health'], limits: [] },
    ]);
  });

  it('ranks refused clients, apart from those near their limit, and shows no key', async () => {
    const { read, browse, order } = await startShop({}, { platform });
    await statusesOf(8, () => browse('203.0.113.1'));
    await statusesOf(4, () => browse('203.0.113.2'));
    await statusesOf(3, () => browse('203.0.113.3'));
    await statusesOf(3, () => order(SECRET_KEY));

    const overview = await read('overview');
    expect(overview.refused).toMatchObject([
      { client: '203.0.113.1', policy: 'default', route: 'ShopController.browse', count: 3 },
      { client: expect.stringMatching(/^key:[0-9a-f]{10}$/), policy: 'orders', count: 1 },
    ]);
    expect(overview.nearLimit).toMatchObject([{ client: '203.0.113.2', remaining: 1, limit: 5 }]);
    expect(JSON.stringify(overview)).not.toContain(SECRET_KEY);
  });
});

it('charts each minute of the last hour, and then forgets', async () => {
  const { read, service, clock } = await startShop({ policies: { trial: { maxRequests: 1, shadow: true } } });
  const after = async (minutes: number) => {
    clock.advance(minutes * MINUTE_MS);
    return read('overview');
  };
  for (let i = 0; i < 7; i++) await service.consume('a', ['default', 'trial']);
  await after(0);
  await after(2);
  await service.consume('a');

  const [standard, trial] = (await after(0)).policies;
  expect(standard.allowed).toEqual([...Array(57).fill(0), 5, 0, 1]);
  expect(standard.refused.slice(-3)).toEqual([2, 0, 0]);
  expect([trial.allowed.at(-3), trial.shadowRefused.at(-3), trial.refused.at(-3)]).toEqual([1, 4, 0]);

  expect((await after(57)).refused).toMatchObject([{ policy: 'trial', shadow: true }, { policy: 'default' }]);
  const later = await after(1);
  expect(later.policies[0].allowed).toEqual([0, 1, ...Array(58).fill(0)]);
  expect(later.refused).toEqual([]);
});

it.each([
  [{ ip: '10.0.0.4' }, 'privateAddress'],
  [{ ip: '93.184.216.34' }, 'publicAddress'],
  [{ ip: 'fd00::1' }, 'privateAddress'],
  ['undefined', 'key'],
])('hints when most traffic is from %p', async (client, kind) => {
  const { read, service } = await startShop();
  for (let i = 0; i < 40; i++) await service.consume(client);
  expect((await read('overview')).crowded).toEqual([]);
  for (let i = 0; i < 10; i++) await service.consume(`other-${i}`);
  expect((await read('overview')).crowded).toMatchObject([{ policy: 'default', kind, share: 0.8 }]);
});

it('gives no hint when no client has over half', async () => {
  const { read, service } = await startShop();
  for (let i = 0; i < 300; i++) await service.consume(i % 5 < 2 ? 'busy' : `other-${i}`);
  expect((await read('overview')).crowded).toEqual([]);
});

it('counts a request once under any number of limits and stages, and manual checks apart', async () => {
  const policies = { late: { maxRequests: 2, afterGuards: true }, trial: { maxRequests: 1, shadow: true } };
  const { read, browse, service } = await startShop({ policies, limits: ['default', 'trial', 'late'] });
  await statusesOf(5, () => browse('203.0.113.7'));
  await service.consume('a');
  const { requests, manualChecks } = await read('overview');
  expect(totalsOf(requests)).toEqual({ allowed: 1, shadowRefused: 1, refused: 3, unavailable: 0 });
  expect(totalsOf(manualChecks)).toMatchObject({ allowed: 1, refused: 0 });
});

it("names the addresses behind a key's refusals, through a flood of others", async () => {
  const { read, act, order } = await startShop({ maxRequests: 1000 });
  await statusesOf(2, () => order(SECRET_KEY, '192.0.2.1'));
  await statusesOf(9, () => order(SECRET_KEY, '203.0.113.7'));
  await statusesOf(4, () => order(SECRET_KEY, '2001:db8::1'));
  await statusesOf(20, (i) => order(SECRET_KEY, `198.51.100.${i}`));
  const [{ addresses }] = (await read('overview')).refused;
  expect(addresses.slice(0, 2)).toEqual([
    { address: '203.0.113.7', count: 9 },
    { address: '2001:db8::/56', count: 4 },
  ]);
  expect((await act('lookup', { client: SECRET_KEY })).body.addresses).toEqual(addresses);
});

it('lists paths as clients call them', async () => {
  @Controller('users')
  class UsersController {
    @Get(':id')
    one() {}

    @Get()
    @Version(['2', VERSION_NEUTRAL])
    all() {}
  }
  @Module({ controllers: [UsersController] })
  class UsersModule {}

  const imports = [
    RateLimitDashboardModule.forRoot({ guard: OperatorGuard }),
    UsersModule,
    RouterModule.register([{ path: 'crm', module: UsersModule }]),
  ];
  const configure = (app) =>
    app
      .setGlobalPrefix('api', { exclude: ['shop/health'] })
      .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
  const { http } = await startShop({ maxRequests: 100 }, { imports, configure });
  const { body } = await http.get('/api/rate-limits/routes').set(OPERATOR);
  const paths = body.filter(({ method }) => method === 'GET').flatMap((route) => route.paths);
  expect(paths).toEqual([
    '/api/v1/shop',
    '/v1/shop/health',
    '/api/v1/crm/users/:id',
    '/api/v2/crm/users',
    '/api/crm/users',
  ]);
  for (const path of paths) await http.get(path).expect(200);
});

it('says what kind of client a manual limit counts', async () => {
  const { act, service } = await startShop({ policies: { sms: {}, unused: {} } });
  await service.consume('555-0100', ['sms', { maxRequests: 3 }]);
  const report = await act('lookup', { client: '555-0100' });
  expect(['sms', 'manual', 'unused', 'default'].map((name) => budgetIn(report, name).terms)).toEqual([
    ['by key'],
    ['by key'],
    ['for manual checks'],
    ['by IP'],
  ]);
});

it.each([
  [
    { period: 'month', timeZone: 'Europe/Paris', anchor: new Date(0) },
    { period: 'month', remaining: 4 },
    ['Europe/Paris', 'from 1970-01-01T00:00:00.000Z'],
  ],
  [
    { period: 'day', timeZone: () => 'Asia/Tokyo', anchor: () => 0 },
    { period: 'day', spent: 1 },
    ['time zone varies', 'start varies'],
  ],
  [{ maxRequests: Infinity }, { unlimited: true, maxRequests: null, remaining: null, spent: 1 }, []],
  [{ strategy: 'slidingWindow', resolutionSeconds: 10 }, { remaining: 4 }, ['in steps of 10 s']],
  [{ strategy: 'concurrency' }, { strategy: 'concurrency', spent: 1, remaining: 4 }, ['leases of 30 s']],
  [{ maxWaitMs: 1500, thresholds: [0.07, 1] }, { spent: 1 }, ['waits up to 1.5 s', 'alerts at 7%, 100%']],
  [
    { count: () => true, blockSeconds: [60, 300], beforeGuards: true },
    { spent: 1 },
    ['counts some outcomes', 'blocks for 60 s, then 300 s', 'before guards'],
  ],
])('describes %p, named or written in a manual check', async (policy: any, figures, terms) => {
  const { act, read, service } = await startShop({ policies: { named: policy } });
  await service.consume('a', ['named', policy]);
  const report = await act('lookup', { client: 'a' });
  for (const name of ['named', 'manual'])
    expect(budgetIn(report, name)).toMatchObject({ ...figures, terms: ['by key', ...terms] });
  expect((await read('overview')).nearLimit).toEqual([]);
});

describe.each(PLATFORMS)('limits at the edge, on %s', (platform) => {
  const start = () =>
    startShop({ policies: { flood: { maxRequests: 8 } }, edgeLimits: ['flood'] }, { platform });

  it("are listed, and count each request once, but not the dashboard's own", async () => {
    const { read, act, browse, http } = await start();
    await statusesOf(6, () => browse('203.0.113.7'));
    await statusesOf(4, () => http.get('/nowhere').set('X-Forwarded-For', '203.0.113.7'));
    expect((await read('routes'))[0]).toMatchObject({ method: 'ALL', limits: [{ policy: 'flood' }] });
    expect(budgetIn(await act('lookup', { client: '203.0.113.7' }), 'flood')).toMatchObject({
      remaining: 0,
      terms: ['by IP'],
    });
    const { requests, refused } = await read('overview');
    expect(totalsOf(requests)).toMatchObject({ allowed: 7, refused: 3 });
    expect(refused[0]).toMatchObject({ policy: 'flood', route: 'edge', count: 2 });
  });

  it('cannot be closed by an operator to themselves', async () => {
    const { read, act } = await start();
    await act('block', { client: '127.0.0.1', seconds: 60 }).expect(400, /shut you out/);
    await act('override', { client: null, policy: 'flood', maxRequests: 0 }).expect(400, /shut you out/);
    await act('block', { client: '203.0.113.7', seconds: 60 }).expect(200);
    await read('overview');
  });
});
