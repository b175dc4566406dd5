import { Agent } from 'node:http';
import { ManualClock } from 'nestjs-rate-limits/testing';
import supertest from 'supertest';
import { AccountsService } from '../../sample-app/accounts/accounts.service.js';
import { AppModule } from '../../sample-app/app.module.js';
import { Exporter } from '../../sample-app/routes/exporter.js';
import { startApp, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { describeIfInstalled } from '../support/left-out.js';
import { startProxy } from '../support/proxies.js';
import { describeWith } from '../support/servers/index.js';

const WRONG = { username: 'alice', password: 'guess' };

async function startSample(options = {}) {
  const clock = new ManualClock();
  const imports = [AppModule.forRoot({ adminPassword: 'secret', clock: clock.now, ...options })];
  return { ...(await startApp(null, { imports })), clock };
}

describe('on embedded SQLite', () => {
  it("answers for a customer on the dashboard, by API key or by account's id", async () => {
    const { http } = await startSample();
    const act = (action, body) =>
      http.post(`/admin/rate-limits/${action}`).auth('admin', 'secret').send(body);
    const complete = () =>
      http.post('/api/completions').set('X-API-Key', 'pro-key').send({ prompt: 'a b c' });
    await complete().expect(200);
    const { used, limit, renewsAt } = (await http.get('/api/usage').set('X-API-Key', 'pro-key')).body;
    for (const client of ['pro-key', 'bob']) {
      expect((await act('lookup', { client })).body.budgets).toContainEqual(
        expect.objectContaining({
          client: 'bob',
          spent: used,
          maxRequests: limit,
          resetAtMs: Date.parse(renewsAt),
        }),
      );
    }
    await act('override', { client: 'pro-key', policy: 'tokens', maxRequests: 50 }).expect(200);
    await complete().expect(429);
    await act('override', { client: null, policy: 'flood', maxRequests: 1 }).expect(400, /shut you out/);
  });

  it('refuses the sixth login in a minute, with all four headers', async () => {
    const { http, clock } = await startSample();
    expect(await statusesOf(5, () => http.post('/login').send(WRONG))).toEqual(Array(5).fill(401));

    await http
      .post('/login')
      .send(WRONG)
      .expect(429)
      .expect('X-RateLimit-Limit', '5')
      .expect('X-RateLimit-Remaining', '0')
      .expect('X-RateLimit-Reset', String(clock.now() / 1000 + 60))
      .expect('Retry-After', '60');
  });

  it("counts an account's wrong passwords from every address, until a right one", async () => {
    const { http, service } = await startSample({ trustProxy: true });
    const login = (i: number, body) =>
      http.post('/login').set('X-Forwarded-For', `203.0.113.${i}`).send(body);
    await statusesOf(9, (i) => login(i, WRONG));
    await login(9, { ...WRONG, password: 'wonderland' }).expect(200);
    await eventually(async () => expect((await service.peek('alice', 'failed-logins')).remaining).toBe(10));

    const statuses = await statusesOf(11, (i) => login(i, { ...WRONG, username: ' Alice' }));

    expect(statuses).toEqual([...Array(10).fill(401), 429]);
  });

  it('tells the longer wait when both limits of the login are spent', async () => {
    const { http } = await startSample({ trustProxy: true });
    const login = (i: number) =>
      http
        .post('/login')
        .set('X-Forwarded-For', `203.0.113.${i % 2}`)
        .send(WRONG);
    await statusesOf(10, login);

    await login(0).expect(429).expect('Retry-After', '900');
  });

  it("charges reports and exports to the key's plan, and tells what is left for free", async () => {
    const { http } = await startSample();
    const send = (method: 'get' | 'post', path: string, key = 'free-key') =>
      http[method](path).set('X-API-Key', key);

    expect(await statusesOf(3, () => send('post', '/api/export'))).toEqual([201, 201, 429]);
    await send('get', '/api/reports').expect(200);
    await send('get', '/api/reports', 'made-up').expect(401);

    expect((await send('get', '/api/quota')).body).toMatchObject({ plan: 'free', limit: 25, remaining: 4 });
    expect((await send('get', '/api/quota', 'pro-key')).body).toMatchObject({ remaining: 1000 });
  });

  it('limits guesses at an API key, though the global guard turns them away', async () => {
    const { http } = await startSample();

    const statuses = await statusesOf(101, (i) => http.get('/api/reports').set('X-API-Key', `guess-${i}`));

    expect(statuses).toEqual([...Array(100).fill(401), 429]);
  });

  it('limits requests for paths that do not exist', async () => {
    const { http, service } = await startSample();
    await service.consume({ ip: '127.0.0.1' }, 'flood', { cost: 998 });

    expect(await statusesOf(3, () => http.get('/nowhere'))).toEqual([404, 404, 429]);
  });

  it("charges a stream by its tokens to the account's month, and alerts once at 80%", async () => {
    const { http, service, clock, logs } = await startSample();
    const complete = (prompt: string) =>
      http.post('/api/completions').set('X-API-Key', 'free-key').send({ prompt });
    const usage = async () => (await http.get('/api/usage').set('X-API-Key', 'free-key')).body;
    const account = await new AccountsService().withKey('free-key');
    const spend = (cost: number) => service.consume({ req: { account } }, 'tokens', { cost });
    clock.set(Date.parse('2031-02-01T00:00Z'));

    await complete('three small words').expect(200, 'three small words ');
    expect(await usage()).toEqual({
      plan: 'free',
      used: 3,
      limit: 1000,
      renewsAt: '2031-02-15T09:00:00.000Z',
    });

    await spend(794);
    await complete('past the line').expect(200);
    await complete('again').expect(200);
    expect(logs).toEqual(["warn: alice has used 80% of this month's tokens."]);

    await spend(100);
    await complete('more').expect(429, /Too few of this month's tokens are left to start/);
    clock.set(Date.parse('2031-02-15T09:00Z'));
    await complete('more').expect(200);
  });

  it('runs two exports of an account at a time', async () => {
    const { http, app } = await startSample();
    const running: ((reports: string[]) => void)[] = [];
    jest.spyOn(app.get(Exporter), 'run').mockImplementation(() => new Promise((end) => running.push(end)));
    const send = () =>
      http
        .post('/api/export')
        .set('X-API-Key', 'pro-key')
        .then(({ status }) => status);
    const first = [send(), send()];
    await eventually(() => expect(running).toHaveLength(2));

    expect(await send()).toBe(429);

    running.forEach((end) => end([]));
    expect(await Promise.all(first)).toEqual([201, 201]);
    jest.mocked(app.get(Exporter).run).mockResolvedValue([]);
    await eventually(async () => expect(await send()).toBe(201));
  });

  it.each([
    ['fixed-window', '6'],
    ['sliding-window', '10'],
    ['token-bucket', '1'],
  ])('has a %s route', async (name, wait) => {
    const { http, clock } = await startSample();
    clock.advance(4000);
    await statusesOf(10, () => http.get(`/strategies/${name}`).expect(200));

    await http.get(`/strategies/${name}`).expect(429).expect('Retry-After', wait);
  });

  it('limits texts by phone number, and never the health check', async () => {
    const { http } = await startSample();

    const statuses = await statusesOf(4, (i) =>
      http.post('/sms').send({ phone: i ? '555-0100' : '5550100' }),
    );

    expect(statuses).toEqual([201, 201, 201, 429]);
    await http.get('/').expect('X-RateLimit-Remaining', '95');
    expect((await http.get('/health').expect(200)).headers).not.toHaveProperty('x-ratelimit-limit');
  });
});

for (const name of ['postgres', 'mariadb', 'redis'] as const) {
  describeWith(name, `given a URL of ${name}`, (server) => {
    it('shares the login budget between two nodes', async () => {
      const nodes = [
        await startSample({ storeUrl: server().url }),
        await startSample({ storeUrl: server().url }),
      ];

      const statuses = await statusesOf(6, (i) => nodes[i % 2].http.post('/login').send(WRONG));

      expect(statuses).toEqual([...Array(5).fill(401), 429]);
    });
  });
}

describeIfInstalled('nginx', 'behind nginx', () => {
  it('tells clients apart, and a forged X-Forwarded-For earns nothing', async () => {
    const http = supertest((await startProxy('nginx', [(await startSample({ trustProxy: true })).url])).url);
    const loginFrom = (localAddress: string) => http.post('/login').agent(new Agent({ localAddress }));

    const forged = await statusesOf(6, (i) =>
      loginFrom('127.0.0.2').set('X-Forwarded-For', `203.0.113.${i}`),
    );

    expect(forged).toEqual([...Array(5).fill(401), 429]);
    await loginFrom('127.0.0.3').expect(401).expect('X-RateLimit-Remaining', '4');
  });
});
