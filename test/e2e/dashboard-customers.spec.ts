import { Controller, Get, HttpException, Injectable, Module, Param, Post, Req } from '@nestjs/common';
import { byHeader, byIp, RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { RouteTable } from '../../src/nest/routes/route-table.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { type Platform, PLATFORMS, statusesOf } from '../support/app.js';
import { describeInChromium, overflowOf } from '../support/browser.js';
import { AS_OPERATOR, budgetIn, lookUp, OperatorGuard, PHONE, press } from '../support/dashboard.js';
import { startShop, totalsOf } from '../support/dashboard.js';
import { eventually } from '../support/eventually.js';
import { describeIfInstalled } from '../support/left-out.js';
import { startProxy } from '../support/proxies.js';
import { describeWith } from '../support/servers/index.js';
import { mongodb } from '../support/servers/mongodb.js';
import { connect, type Connection, type Target } from '../support/stores.js';

const HOUR_MS = 3_600_000;
const ACCOUNTS = {
  sk_ann: { id: 'ann', tokens: 270, seconds: 60, since: '2024-01-15T09:00Z' },
  sk_big: { id: 'big', tokens: 5e12, seconds: 600, since: '2024-03-31T18:30Z' },
};
const accountOf = (req) => ACCOUNTS[req.headers['x-key']];

@Injectable()
class Accounts {
  keyOf(text: string) {
    return Object.keys(ACCOUNTS).find((key) => [key, `${ACCOUNTS[key].id}@example.com`].includes(text));
  }
}
@Module({ providers: [Accounts], exports: [Accounts] })
class AccountsModule {}

@Injectable()
class Finder {
  constructor(private readonly accounts: Accounts) {}

  async requestFor(text: string) {
    const key = this.accounts.keyOf(text);
    return key ? { headers: { 'x-key': key } } : undefined;
  }
}

const POLICIES = {
  plan: { keyFunction: byHeader('X-Key'), maxRequests: 50, windowSeconds: (req) => accountOf(req).seconds },
  tokens: {
    keyFunction: (req) => accountOf(req).id,
    showKeys: true,
    maxRequests: (req) => accountOf(req).tokens,
    period: 'month',
    anchor: (req) => accountOf(req).since,
  },
  login: { keyFunction: (req) => `${byIp(req)}:${req.headers['x-key']}` },
};

@Controller()
class ApiController {
  constructor(private readonly limits: RateLimitService) {}

  @Post('complete')
  @RateLimit([{ policy: 'tokens', cost: 100 }, 'plan'])
  complete() {}

  @Get('usage')
  @SkipRateLimit()
  usage(@Req() req) {
    return this.limits.peek({ req }, 'tokens');
  }

  @Post('login')
  @RateLimit('login')
  login() {}

  @Post('sms')
  async sms() {
    await new Promise(setImmediate);
    await this.limits.enforce('555-0100', { maxRequests: 2, windowSeconds: 600 });
  }

  @Get('own/:status')
  @SkipRateLimit()
  async own(@Param('status') status: string) {
    const { allowed } = await this.limits.consume('555-0101', { name: 'own', maxRequests: 1 });
    if (!allowed && status !== '200') throw new HttpException('Slow down', Number(status));
  }
}

async function startApi({ tokens = {}, ...options }: any = {}, dashboard: object = {}, platform?: Platform) {
  const imports = [
    RateLimitDashboardModule.forRoot({
      guard: OperatorGuard,
      clientFinder: Finder,
      imports: [AccountsModule],
      ...dashboard,
    }),
  ];
  const policies = { ...POLICIES, tokens: { ...POLICIES.tokens, ...tokens }, ...options.policies };
  const app = await startShop(
    { maxRequests: 100, storeTimeoutMs: 10_000, ...options, policies },
    { imports, controllers: [ApiController], platform },
  );
  return {
    ...app,
    complete: (key = 'sk_ann') => app.http.post('/complete').set('X-Key', key),
    usage: async (key = 'sk_ann') => (await app.http.get('/usage').set('X-Key', key)).body,
    budget: async (policy: string, client = 'sk_ann') =>
      budgetIn(await app.act('lookup', { client }).expect(200), policy),
  };
}
const NO_FINDER = { clientFinder: undefined };

/** A store in memory that a test can take down. */
function fragileStore() {
  const memory = new MemoryStore(100, undefined);
  const state = { isDown: false };
  const storage = {
    features: ['usage', 'spend', 'unblock', 'calendar'],
    execute: async (command) => (state.isDown ? Promise.reject(new Error('gone')) : memory.execute(command)),
    close: async () => memory.close(),
  };
  return { storage, state };
}

/** With a store, the customer's requests go to another process than the operator's. */
function itActsOnCustomers(target?: Target, urlOf?: () => string) {
  const connections: Connection[] = [];
  afterAll(() => Promise.all(connections.map(({ close }) => close())));

  it("answers for a customer, and each action reaches that customer's requests", async () => {
    const start = async () => {
      const storage = target && connections[connections.push(await connect(target, urlOf!())) - 1].store;
      return startApi({ storage, clock: undefined, tokens: { onStoreError: 'deny' } }, { shared: true });
    };
    const here = await start();
    const { act, read, budget, logs } = here;
    const { complete, usage } = target ? await start() : here;
    const client = 'ann@example.com';
    const follows = (status: number) => eventually(() => complete().expect(status));

    expect(await statusesOf(3, () => complete())).toEqual([201, 201, 429]);
    const { used, limit, resetAtMs } = await usage();
    const { id, ...tokens } = await budget('tokens', client);
    expect(tokens).toMatchObject({
      client: 'ann',
      spent: used,
      maxRequests: limit,
      resetAtMs,
      remaining: 70,
    });
    await eventually(async () =>
      expect((await act('lookup', { client })).body.refusals).toMatchObject([
        { policy: 'tokens', route: 'ApiController.complete', cost: 100, remaining: 70 },
      ]),
    );

    await act('override', { client, policy: 'tokens', maxRequests: 6e12 }).expect(200);
    await follows(201);
    expect(await budget('tokens')).toMatchObject({ maxRequests: 6e12, remaining: 6e12 - 300 });
    await act('clear-override', { client, policy: 'tokens' }).expect(200);
    await eventually(async () => expect((await usage()).limit).toBe(270));
    expect(await budget('tokens')).toMatchObject({ maxRequests: 270, spent: 300, remaining: 0 });

    await act('reset', { client, budget: id }).expect(200);
    await follows(201);
    await act('block', { client, seconds: 600 }).expect(200);
    await complete().expect(429);
    expect((await read('overview')).blocks.clients.map((each) => each.client)).toContain('ann');
    await complete('sk_big').expect(201);
    await act('unblock', { client }).expect(200);
    await follows(201);
    expect(await budget('tokens', 'sk_big')).toMatchObject({ maxRequests: 5e12, remaining: 5e12 - 100 });
    expect(JSON.stringify([logs, await read('overview')])).not.toMatch(/sk_ann|example\.com/);
  });
}

describe('on memory', () => itActsOnCustomers());
describeWith('postgres', 'on PostgreSQL', (server) => itActsOnCustomers('postgres', () => server().url));
describeWith('mysql', 'on MySQL', (server) => itActsOnCustomers('mysql', () => server().url));
describeWith(mongodb, 'on MongoDB', (server) => itActsOnCustomers('mongodb', () => server().url));
describeWith('redisCluster', 'on Redis Cluster', (server) =>
  itActsOnCustomers('ioredisCluster', () => server().url),
);

describe('with a clientFinder', () => {
  it('knows a customer who has spent nothing, and names the policies that it cannot reach', async () => {
    const { act, complete, usage } = await startApi();
    const report = await act('lookup', { client: ' sk_big ' });
    expect(report.body).toMatchObject({ client: 'big', kind: 'customer', unreached: ['default', 'login'] });
    await complete('sk_big');
    const { resetAtMs } = await usage('sk_big');
    expect(budgetIn(report, 'tokens')).toMatchObject({ isUnseen: false, remaining: 5e12, resetAtMs });
    await act('override', { client: 'sk_big', policy: 'login', maxRequests: 1 }).expect(400, /not known of/);
  });

  it("acts on the customer's own window, and lists another only while it is in use", async () => {
    const { act, complete, service } = await startApi({ tokens: { maxRequests: 1e6 } });
    const windows = async () =>
      (await act('lookup', { client: 'sk_big' })).body.budgets.flatMap((each) =>
        each.policy === 'plan' ? [[each.windowSeconds, each.spent]] : [],
      );
    await complete('sk_ann');
    await complete('sk_big');
    expect(await windows()).toEqual([[600, 1]]);
    await service.consume('sk_big', { policy: 'plan', windowSeconds: 60 });
    expect(await windows()).toEqual([
      [600, 1],
      [60, 1],
    ]);
    await act('reset', { client: 'sk_big' });
    await act('override', { client: 'sk_big', policy: 'plan', maxRequests: 1 });
    expect(await statusesOf(2, () => complete('sk_big'))).toEqual([201, 429]);
  });

  it('reaches the policies that count by address if the stand-in has one', async () => {
    const clientFinder = { requestFor: () => ({ ip: '127.0.0.1', headers: { 'x-key': 'sk_ann' } }) };
    const { http, act, budget } = await startApi({}, { clientFinder });
    await http.post('/login').set('X-Key', 'sk_ann');
    await http.post('/sms');
    expect([await budget('login'), await budget('default')]).toMatchObject([{ spent: 1 }, { spent: 1 }]);
    for (const [client, kind] of [
      ['203.0.113.7', 'address'],
      ['someone', 'key'],
    ])
      expect((await act('lookup', { client, listed: true })).body.kind).toBe(kind);
  });

  it("uses the app's own instance of the class", async () => {
    @Module({ imports: [AccountsModule], providers: [Finder] })
    class FinderModule {}
    const { app, budget } = await startApi({}, { imports: [FinderModule] });
    const requestFor = jest.spyOn(app.get(Finder), 'requestFor');
    expect((await budget('tokens')).client).toBe('ann');
    expect(requestFor).toHaveBeenCalledWith('sk_ann');
  });

  it.each([(text) => Promise.reject(new Error(`no row for ${text}`)), () => 'ann'])(
    'changes nothing when it fails, and logs no key',
    async (requestFor) => {
      const { act, logs, complete } = await startApi({}, { clientFinder: { requestFor } });
      await act('block', { client: 'sk_ann', seconds: 60 }).expect(400, /search for this client failed/);
      await complete().expect(201);
      expect(logs).toEqual([
        expect.stringMatching(/^error: .*clientFinder failed: (no row for …|It returned a string)/),
      ]);
    },
  );

  it.each([() => ({}), {}, Accounts])('refuses %p at start-up', (clientFinder) =>
    expect(startApi({}, { clientFinder })).rejects.toThrow(/Invalid clientFinder.*requestFor/),
  );

  it('says why a shadow policy cannot block, and resets and overrides it', async () => {
    const { act, budget, complete, usage } = await startApi({ tokens: { shadow: true } });
    await statusesOf(3, () => complete().expect(201));
    const query = { client: 'sk_ann', budget: (await budget('tokens')).id };
    await act('block', { ...query, seconds: 60 }).expect(400, /in shadow/);
    expect((await act('reset', query)).body.refusals).toMatchObject([{ outcome: 'shadowRefused' }]);
    await act('override', { client: 'sk_ann', policy: 'tokens', maxRequests: 900 }).expect(200);
    expect(await usage()).toMatchObject({ used: 0, limit: 900 });
  });

  it("lists the 503s of 'deny', and changes nothing in the outage", async () => {
    const { storage, state } = fragileStore();
    const { act, complete } = await startApi({ storage, tokens: { onStoreError: 'deny' } });
    await complete().expect(201);
    state.isDown = true;
    await complete().expect(503);
    const report = await act('lookup', { client: 'sk_ann' });
    expect(report.body).toMatchObject({ degraded: true, refusals: [{ outcome: 'unavailable' }] });
    expect(budgetIn(report, 'tokens')).toMatchObject({ blockedForMs: 0 });
    await act('reset', { client: 'sk_ann' }).expect(503, /nothing was changed/);
  });
});

describe('with no clientFinder', () => {
  it('claims nothing of a policy that counts by another key, and shows that key nowhere', async () => {
    const { act, read, budget, complete, logs, service } = await startApi({}, NO_FINDER);
    await complete();
    expect(await budget('plan')).toMatchObject({ isUnseen: false, spent: 1, windowSeconds: 60 });
    expect(await budget('tokens', 'ann')).toMatchObject({ isUnseen: false, spent: 100, client: 'ann' });
    const { id, isUnseen } = await budget('tokens');
    expect(isUnseen).toBe(true);

    const answers = [
      await act('reset', { client: 'sk_ann', budget: id }),
      await act('block', { client: 'sk_ann', budget: id, seconds: 60 }),
      await act('override', { client: 'sk_ann', policy: 'tokens', maxRequests: 0 }),
    ].map(({ body }) => body);
    for (const { warning } of answers)
      expect(warning).toMatch(/nothing under this key for tokens.*another key/);
    expect(JSON.stringify([answers, logs, await read('overview'), await service.overrides()])).not.toContain(
      'sk_ann',
    );
    expect((await act('reset', { client: 'ann', budget: id })).body.warning).toBeUndefined();
    expect((await act('clear-override', { client: 'ann', policy: 'tokens' })).body.warning).toMatch(
      /no such/,
    );
  });

  it.each([100, 1000])('forgets an override of %i once it is removed', async (maxRequests) => {
    const { act, budget, complete } = await startApi({}, NO_FINDER);
    await act('override', { client: 'big', policy: 'tokens', maxRequests });
    await statusesOf(11, () => complete('sk_big'));
    await act('clear-override', { client: 'big', policy: 'tokens' });
    expect(await budget('tokens', 'big')).toMatchObject({
      maxRequests: null,
      retryAfterMs: 0,
      spent: maxRequests,
    });
  });

  it('follows a change of plan, and knows a computed cost from a refusal', async () => {
    let maximum = 5;
    const { budget, service } = await startApi(
      { policies: { jobs: { maxRequests: () => maximum } } },
      NO_FINDER,
    );
    for (const cost of [2, 4]) await service.consume('a', 'jobs', { cost });
    expect(await budget('jobs', 'a')).toMatchObject({
      remaining: 3,
      retryAfterMs: 60_000,
      shortfall: { cost: 4 },
    });
    maximum = 50;
    await service.consume('a', 'jobs');
    expect(await budget('jobs', 'a')).toMatchObject({
      remaining: 47,
      retryAfterMs: 0,
      isMaximumRemembered: true,
    });
  });
});

it("keeps a client's latest refusals for a week, through a flood under another policy", async () => {
  const { act, complete, service, clock } = await startApi({
    logRefusals: false,
    tokens: { maxRequests: 0 },
  });
  const refusalsOf = async (client) => (await act('lookup', { client })).body.refusals;
  for (let hour = 0; hour < 7; hour++) {
    clock.advance(HOUR_MS);
    await statusesOf(2, () => complete());
  }
  const atMs = clock.now();
  for (let i = 0; i < 1200; i++) await service.consume(`flood-${i}`, { maxRequests: 0 });
  clock.advance(48 * HOUR_MS);
  expect(await refusalsOf('sk_ann')).toMatchObject(
    [0, 1, 2, 3, 4].map((age) => ({ atMs: atMs - age * HOUR_MS, count: 2 })),
  );
  expect([await refusalsOf('flood-0'), await refusalsOf('flood-1199')]).toMatchObject([
    [],
    [{ policy: 'manual' }],
  ]);
  clock.advance(120 * HOUR_MS);
  expect(await refusalsOf('sk_ann')).toEqual([]);
});

describe.each(PLATFORMS)("a handler's manual check, on %s", (platform) => {
  it('is listed on its route, and the totals agree with the statuses', async () => {
    const { http, read, act, service } = await startApi({}, {}, platform);
    const limitsOn = async (path) => (await read('routes')).find(({ paths }) => paths[0] === path).limits;
    await service.consume('outside', { maxRequests: 7 });
    await http.post('/sms').send({ phone: 1 }).expect(201);
    expect(await limitsOn('/sms')).toMatchObject([
      { policy: 'default' },
      { policy: 'manual', maxRequests: 2 },
    ]);

    const statuses = await Promise.all([1, 2, 3].map(async () => (await http.post('/sms')).status));
    expect(statuses.sort()).toEqual([201, 429, 429]);
    expect(await statusesOf(3, (i) => http.get(`/own/${[429, 429, 200][i]}`))).toEqual([200, 429, 200]);
    expect(await limitsOn('/own/:status')).toMatchObject([{ policy: 'own' }]);
    expect(totalsOf((await read('overview')).requests)).toMatchObject({ allowed: 4, refused: 3 });
    expect((await act('lookup', { client: '555-0100' })).body.refusals).toMatchObject([
      { route: 'ApiController.sms', count: 2 },
    ]);
  });
});

it('follows no request in an app that does not inject the service, until it makes a manual check', async () => {
  const { app, service } = await startShop();
  expect(app.get(RouteTable).onCall).toBeUndefined();
  await service.consume('a');
  expect(app.get(RouteTable).onCall).toBeDefined();
});

describe('no action locks its operator out', () => {
  const flood = { maxRequests: 1000, windowSeconds: 10, strategy: 'tokenBucket' };
  const start = (fields = {}) =>
    startApi({ policies: { flood: { ...flood, ...fields } }, edgeLimits: ['flood'] });
  const override = (client, maxRequests, seconds?) => ({ client, policy: 'flood', maxRequests, seconds });

  it('by a low override, for everyone or for its own address', async () => {
    const { act, read } = await start();
    for (const body of [override(null, 1), override(null, 9), override('127.0.0.1', 2)])
      await act('override', body).expect(400, /shut you out/);
    await act('override', override('203.0.113.7', 1)).expect(200);
    await act('override', override(null, 100)).expect(200);
    await read('overview');
  });

  it('by losing the override that shields it', async () => {
    const { act, read, http } = await start();
    await act('override', override('127.0.0.1', 500, 600)).expect(200);
    await act('override', override(null, 1)).expect(400, /lasts as long/);
    await act('override', override(null, 1, 300)).expect(200);
    expect(await statusesOf(2, () => http.post('/sms').set('X-Forwarded-For', '203.0.113.7'))).toEqual([
      201, 429,
    ]);
    await act('clear-override', { client: '127.0.0.1', policy: 'flood' }).expect(400, /shut you out/);
    await act('override', override('127.0.0.1', 500, 60)).expect(400, /shut you out/);
    await act('clear-override', { client: null, policy: 'flood' }).expect(200);
    await read('overview');
  });

  it('by a block of the key that its own requests carry', async () => {
    const { act } = await start({ keyFunction: byHeader('X-Operator') });
    await act('block', { client: 'yes', seconds: 60 }).expect(400, /shut you out/);
  });

  it.each([{ shadow: true }, { skip: (req) => req.url.startsWith('/rate-limits') }])(
    'and %p has no need to care',
    async (fields) => {
      const { act, read } = await start(fields);
      await act('override', override(null, 0)).expect(200);
      await read('overview');
    },
  );
});

describe('showKeys', () => {
  const start = () => startShop({ policies: { seats: { maxRequests: 1, showKeys: true, thresholds: [1] } } });

  it.each([
    ['acct_42', /^acct_42$/],
    [42, /^42$/],
    ['@ann', /^@ann$/],
    ['x'.repeat(5000), /^x{80}… \(key:\w{10}\)$/],
    ['a\nWARN b', /^a\ufffdWARN b \(key:\w{10}\)$/],
    ['203.0.113.7', /^203\.0\.113\.7 \(key:\w{10}\)$/],
    ['key:0123456789', /^key:0123456789 \(key:\w{10}\)$/],
  ])('shows key %# under one label everywhere, which leads back to it', async (key, label) => {
    const { service, logs, read, act } = await start();
    const clients = new Set<string>();
    service.events.subscribe((event: any) => clients.add(event.client));
    for (let i = 0; i < 2; i++) await service.consume(key, 'seats');
    await service.override(key, 'seats', { maxRequests: 3 });

    const [client] = clients;
    expect([...clients]).toEqual([expect.stringMatching(label)]);
    expect(logs.filter((line) => line.includes(` ${client} `))).toHaveLength(2);
    expect(await read('overview')).toMatchObject({
      refused: [{ client }],
      overrides: { listed: [{ client }] },
    });
    expect(budgetIn(await act('lookup', { client, listed: true }), 'seats')).toMatchObject({
      spent: 1,
      remaining: 2,
    });
    await service.block(key, 60, 'seats');
    expect((await read('overview')).blocks.clients).toMatchObject([{ client }]);
    await service.clearOverride(client, 'seats');
    expect(await service.overrides()).toEqual([]);
  });

  it('leaves the keys of other policies hidden', async () => {
    const { service, logs, read } = await start();
    for (let i = 0; i < 60; i++) await service.consume('sk_ann', 'orders');
    await service.override('sk_ann', 'orders', { maxRequests: 3 });
    expect(JSON.stringify([logs, await read('overview')])).not.toContain('sk_ann');
  });
});

describeInChromium('a support task on the page', (visit) => {
  const focusOf = (page) =>
    page.evaluate(
      "document.activeElement.getAttribute('aria-labelledby') ?? document.activeElement.textContent",
    );

  describeIfInstalled('nginx', 'behind nginx with HTTPS', () => {
    it('explains a refusal, asks before it resets a quota, and edits an override', async () => {
      const { url, complete, service, clock } = await startApi();
      await statusesOf(3, () => complete());
      const proxy = await startProxy('nginx', [url], { tls: true });
      const { page, errors } = await visit(`${proxy.url}/rate-limits`, {
        ...AS_OPERATOR,
        viewport: PHONE,
        ignoreHTTPSErrors: true,
      });
      const row = page.locator('#used li', { hasText: 'tokens' });
      const pressInRow = (name) => row.getByRole('button', { name, exact: true }).click();
      await page.locator('#refused').getByRole('button', { name: 'ann' }).waitFor();
      await lookUp(page, 'ann@example.com');
      await row.getByText(/70 of 270 left Refused for.*needs 100.*200 spent · renews 15 /).waitFor();
      await page.locator('#refusals').getByText('Needed 100, and had 70 of 270').waitFor();
      expect(await overflowOf(page)).toBe(0);

      await pressInRow('Reset');
      await press(page, 'Cancel');
      await complete().expect(429);
      await service.override('ann', 'tokens', { maxRequests: 300, seconds: 93_784, reason: 'Ticket 7' });
      await row.getByText('Ticket 7').waitFor();
      await pressInRow('Override');
      const values = ['New maximum', 'Expires after', 'Reason'].map((label) =>
        page.getByLabel(label).inputValue(),
      );
      expect(await Promise.all(values)).toEqual(['300', '1 d 2 h', 'Ticket 7']);
      await page.getByLabel('New maximum').fill('400');
      await press(page, 'Save');
      await row.getByText('200 of 400 left').waitFor();
      const [{ reason, expiresAtMs }] = await service.overrides();
      expect([reason, Math.round((expiresAtMs! - clock.now()) / 180_000) * 3]).toEqual([
        'Ticket 7',
        26 * 60 + 3,
      ]);

      await pressInRow('Remove override');
      await row.getByText('70 of 270 left').waitFor();
      await pressInRow('Block');
      await row.getByText('Blocked for 1 h').waitFor();
      await pressInRow('Lift');
      await page.getByText('Lifted the block under tokens').waitFor();
      await pressInRow('Reset');
      await press(page, 'Confirm');
      await page.getByText('Reset tokens.').waitFor();
      await complete().expect(201);
      expect(errors).toEqual([]);
    });
  });

  it("says what it cannot know, and keeps the keyboard's place after Lift and Remove", async () => {
    const { url, complete, service } = await startApi({}, NO_FINDER);
    await complete();
    await service.block('ann', 600, 'tokens');
    await service.override(null, 'login', { maxRequests: 9, reason: 'Attack' });
    await service.override('sk_ann', 'plan', { maxRequests: 9 });
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    const useKeyboardOn = async (scope, name) => {
      const button = page.locator(scope).getByRole('button', { name, exact: true });
      await button.press('Enter');
      await button.waitFor({ state: 'detached' });
    };
    await page.locator('#overrides').getByText('Attack').waitFor();
    await press(page, 'Override for everyone');
    await page.locator('#override-policy').selectOption('login');
    expect(await page.getByLabel('Reason').inputValue()).toBe('Attack');
    await page.keyboard.press('Escape');

    await lookUp(page, 'sk_ann');
    await useKeyboardOn('#used', 'Remove override');
    expect(await focusOf(page)).toBe('Override');
    await useKeyboardOn('#blocks', 'Lift');
    expect(await focusOf(page)).toBe('blocks-title');
    await useKeyboardOn('#overrides', 'Remove');
    expect(await focusOf(page)).toBe('overrides-title');

    await page.getByText('Untouched budgets').click();
    const row = page.locator('#unused li', { hasText: 'tokens' });
    await row.getByText('Nothing under this key').waitFor();
    await row.getByRole('button', { name: 'Block' }).click();
    await page.getByText('That policy may count by another key').waitFor();
  });

  it('stops saying that the store is down once it is back', async () => {
    const { storage, state } = fragileStore();
    const { url, complete, service } = await startApi({ storage, tokens: { onStoreError: 'deny' } });
    await complete();
    const { page } = await visit(`${url}/rate-limits`, AS_OPERATOR);
    await lookUp(page, 'sk_ann');
    await page.getByText('170 of 270 left').waitFor();
    state.isDown = true;
    await complete().expect(503);
    await service.consume('someone');
    await page.locator('#tiles').getByText('1 budget still to be saved').waitFor();
    await press(page, 'Block all');
    await press(page, 'Confirm');
    await page.locator('#toast').getByText('The store is down').waitFor();
    await page.locator('#hints').getByText('The store is down').waitFor();
    expect(await page.locator('body').innerText()).not.toMatch(/onStoreError|deny|keyFunction|maxRequests/);

    state.isDown = false;
    await page.getByText('The store is back').waitFor();
    expect(await page.locator('body').innerText()).not.toContain('store is down');
  });
});
