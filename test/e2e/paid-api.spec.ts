// Runs the examples of docs/paid-api.md, read from the page itself.
import { once } from 'node:events';
import { request } from 'node:http';
import { ManualClock } from 'nestjs-rate-limits/testing';
import { startApp, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { fakeStore, startLimiter } from '../support/limiter.js';
import { recipe } from '../support/recipes.js';

const example = (heading: string, declared = {}) => recipe(heading, declared, 'paid-api');

const RENEWAL = new Date('2027-06-17T08:00Z');
const PLANS = {
  basic: { isFree: false, requestsPerMinute: 5, tokensPerMinute: 600, tokensPerMonth: 1000n },
  pro: { isFree: false, requestsPerMinute: 50, tokensPerMinute: 6000, tokensPerMonth: 5_000_000_000n },
};

class Database {
  readonly plans = { acme: 'basic', globex: 'basic' };
  readonly usage: any[] = [];

  /** A key is its organisation and a number, as in `acme-1`. */
  async accountOfKey(keyId: string) {
    const [orgId] = keyId.split('-');
    const plan = PLANS[this.plans[orgId]];
    const billingCycleAnchor = Date.parse('2027-01-17T08:00Z') / 1000;
    return plan && { keyId, keyRequestsPerMinute: 3, orgId, plan, billingCycleAnchor };
  }

  async setPlan(orgId: string, plan: string) {
    this.plans[orgId] = plan;
  }

  async insertUsage(row: object) {
    this.usage.push(row);
  }
}

/** The prompt is the script: a number is a chunk of that many tokens. */
class Model {
  async *stream({ prompt }, signal: AbortSignal) {
    for (const step of prompt.split(' ')) {
      if (step === 'fail') throw new Error('The model is down.');
      if (step === 'wait' && !signal.aborted) await once(signal, 'abort');
      signal.throwIfAborted();
      yield { text: `${step};`, tokens: Number(step) };
    }
  }
}

let clock: ManualClock;
beforeEach(() => {
  clock = new ManualClock(Date.parse('2027-05-20T12:00Z'));
  jest.spyOn(Date, 'now').mockImplementation(clock.now);
});

async function start() {
  const { storage } = fakeStore({ clock: clock.now });
  const db = new Database();
  const { ApiKeyGuard } = example('Keys inside organisations', { Database });
  const { rateLimits } = example('The policies and their headers', {
    storage,
    ...example('A cost from the body'),
  });
  const { CompletionsController } = example('A stream that the client may abort', {
    ApiKeyGuard,
    Model,
    Database,
  });
  const { UsageController } = example('A usage endpoint', { ApiKeyGuard });
  const started = await startApp(null, {
    imports: [rateLimits],
    controllers: [CompletionsController, UsageController],
    providers: [Model, { provide: Database, useValue: db }],
  });
  const { http, service } = started;
  const mails: string[] = [];
  example('Alerts', { queueMail: (to, subject) => mails.push(`${to}: ${subject}`) }).sendUsageAlerts(service);

  const complete = (key: string, prompt: unknown = '1', maxTokens: unknown = 100) =>
    http.post('/completions').set('X-Api-Key', key).send({ prompt, maxTokens });
  const usage = async () => (
    await service.flush(),
    (await http.get('/usage').set('X-Api-Key', 'acme-1')).body
  );
  /** Uses tokens in a fresh minute. */
  const use = async (tokens: number) => (clock.advance(60_000), complete('acme-1', String(tokens), tokens));
  return { ...started, db, mails, complete, usage, use };
}

it("keys have their own limit, and share their organisation's", async () => {
  const { complete, logs } = await start();
  expect(logs).toEqual([]);
  await complete('nobody-1').expect(401);
  expect(await statusesOf(4, () => complete('acme-1'))).toEqual([200, 200, 200, 429]);
  expect(await statusesOf(2, () => complete('acme-2'))).toEqual([200, 200]);
  expect((await complete('acme-3').expect(429)).body.policy).toBe('requests');
  await complete('globex-1').expect(200);
});

it('requests and tokens have their own headers, admitted or refused', async () => {
  const { complete } = await start();
  expect((await complete('acme-1', '500', 499).expect(200, '500;')).headers).toMatchObject({
    'x-ratelimit-limit-requests': '5',
    'x-ratelimit-remaining-requests': '4',
    'x-ratelimit-reset-requests': '60s',
    'x-ratelimit-limit-tokens': '600',
    'x-ratelimit-remaining-tokens': '100',
  });
  expect((await complete('acme-1', '1', 199).expect(429)).headers).toMatchObject({
    'x-ratelimit-remaining-requests': '4',
    'x-ratelimit-reset-tokens': '10s',
    'retry-after': '10',
  });
});

it('a bad body gets a 400, and costs nothing', async () => {
  const { http, complete, usage } = await start();
  for (const maxTokens of [-1, 1.5, '100', 1e21, null])
    await complete('acme-1', 'a', maxTokens).expect(400, /maxTokens/);
  await complete('acme-1', { length: 1 }).expect(400, /prompt/);
  await http.post('/completions').set('X-Api-Key', 'acme-1').expect(400);
  expect(await usage()).toEqual({ limit: 1000, used: 0, remaining: 1000, resetsAt: null });
});

it('a client that aborts pays for what was generated, and the app has its own row', async () => {
  const { url, db, usage } = await start();
  const headers = { 'X-Api-Key': 'acme-1', 'Content-Type': 'application/json' };
  const call = request(`${url}/completions`, { method: 'POST', headers });
  const [response] = await once(
    call.end(JSON.stringify({ prompt: '30 12 wait 99', maxTokens: 496 })),
    'response',
  );
  expect((await usage()).used).toBe(500);
  response.destroy();

  await eventually(() =>
    expect(db.usage).toEqual([{ orgId: 'acme', keyId: 'acme-1', tokens: 42, degraded: false }]),
  );
  expect(await usage()).toEqual({ limit: 1000, used: 42, remaining: 958, resetsAt: RENEWAL.toISOString() });
});

it("the model's faults are free, before the first chunk or after it", async () => {
  const { complete, db, usage } = await start();
  await complete('acme-1', 'fail').expect(500);
  await complete('acme-1', '30 fail').catch(() => 'Nest may cut the connection.');
  expect([(await usage()).used, db.usage.map(({ tokens }) => tokens)]).toEqual([0, [0, 0]]);
});

it("the month's quota alerts once at each threshold, and renews on the billing day", async () => {
  const { use, usage, mails } = await start();
  expect(await statusesOf(3, () => use(450))).toEqual([200, 200, 429]);
  expect((await use(450)).body.message).toBe("This month's tokens are used up.");
  expect((await usage()).used).toBe(900);
  expect(mails).toEqual(['acme: Your tokens are running low', 'acme: Your tokens have run out']);
  clock.set(RENEWAL.getTime());
  expect((await use(400)).status).toBe(200);
});

it('a grant lasts until the month ends, and an upgrade keeps what was used', async () => {
  const { service, db, use, usage } = await start();
  const { grant, upgrade } = example('An upgrade in mid-month, and a one-off grant', { db });
  const account = await db.accountOfKey('acme-1');
  await statusesOf(2, () => use(450));
  for (const tokens of [300, 200]) await grant(service, account, tokens, RENEWAL);
  expect(await statusesOf(2, () => use(450))).toEqual([200, 429]);
  expect(await usage()).toMatchObject({ limit: 1500, used: 1350 });

  clock.set(RENEWAL.getTime());
  await use(450);
  expect(await usage()).toMatchObject({ limit: 1000, used: 450 });
  await grant(service, account, 500, new Date('2027-07-17T08:00Z'));
  await upgrade(service, 'acme', 'pro');
  expect(await usage()).toMatchObject({ limit: 5e9, used: 450 });
});

it("free plans are refused first, and a vendor's 429 pauses everyone", async () => {
  const { limiter } = await startLimiter({ policies: example('Paying customers first') });
  const call = (isFree: boolean, cost = 1) =>
    limiter.consume({ req: { account: { plan: { isFree } } } }, 'capacity', { cost });
  await call(false, 700);
  expect([(await call(true)).allowed, (await call(false)).allowed]).toEqual([false, true]);

  const { pauseIfRefused } = example("Pausing on a vendor's 429");
  await pauseIfRefused(limiter, new Response(null, { status: 200 }));
  expect((await call(false)).allowed).toBe(true);
  await pauseIfRefused(limiter, new Response(null, { status: 429 }));
  expect((await call(false)).retryAfterMs).toBe(10_000);
  await pauseIfRefused(limiter, new Response(null, { status: 429, headers: { 'Retry-After': '30' } }));
  expect((await call(false)).retryAfterMs).toBe(30_000);
});

it('usage is carried to a renamed policy on another store, even above the maximum', async () => {
  const account = await new Database().accountOfKey('acme-1');
  const quota = {
    period: 'month',
    keyFunction: (req) => req.account.orgId,
    maxRequests: (req) => req.account.plan.tokensPerMonth,
    anchor: (req) => req.account.billingCycleAnchor,
  } as const;
  const sideOf = async (policy: string) => ({
    ...(await startLimiter({
      storage: fakeStore().storage,
      clock: clock.now,
      policies: { [policy]: quota },
    })),
    policy,
  });
  const [from, to] = [await sideOf('monthly'), await sideOf('quota')];
  await from.limiter.consume({ req: { account } }, 'monthly', { cost: 950 });
  await to.limiter.consume({ req: { account } }, 'quota', { cost: 100 });

  await example('Carrying usage to a renamed policy or another store').carryUsage(account, from, to);
  expect(await to.limiter.peek({ req: { account } }, 'quota')).toMatchObject({
    used: 1050,
    resetAtMs: RENEWAL.getTime(),
  });
});
