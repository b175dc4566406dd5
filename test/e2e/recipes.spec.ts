import { once } from 'node:events';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, Module } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { TerminusModule } from '@nestjs/terminus';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { createConnection } from 'mysql2/promise';
import { RateLimitModule, RateLimitService } from 'nestjs-rate-limits';
import { NEVER, startWith } from 'rxjs';
import { startApp, startService, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { fakeStore } from '../support/limiter.js';
import { recipe } from '../support/recipes.js';
import { describeWith } from '../support/servers/index.js';

@Controller()
class Home {
  @Get() index() {}
}

/** The login recipe behind a global guard. Every account's password is `right`. */
async function startLogin(findUser: (email: string) => unknown) {
  const { LoginController } = recipe('Login', { findUser, isPassword: (_user, text) => text === 'right' });
  const providers = [{ provide: APP_GUARD, useValue: { canActivate: () => true } }];
  const { http, logs } = await startApp(
    { trustProxy: true, logRefusals: false },
    { controllers: [LoginController], providers },
  );
  const login = (from: number, email: string, password: string) =>
    http.post('/login').set('X-Forwarded-For', `203.0.113.${from}`).send({ email, password });
  return { login, logs };
}

it('login: with both limits spent, Retry-After is the longer wait', async () => {
  const { login, logs } = await startLogin((email) => ({ email }));
  expect(await statusesOf(10, (i) => login(i % 2, 'admin', 'wrong'))).toEqual(Array(10).fill(401));

  await login(0, 'admin', 'right').expect(429).expect('Retry-After', '900');
  expect(logs).toEqual([]);
});

describeWith('mariadb', 'login', (server) => {
  it('no spelling that the collation finds equal gets into a locked account', async () => {
    const database = await createConnection(server().url);
    try {
      await database.query('CREATE TABLE users (email VARCHAR(99)) COLLATE utf8mb4_unicode_ci');
      await database.query("INSERT INTO users VALUES ('Admin')");
      const findUser = async (email) =>
        (await database.query('SELECT * FROM users WHERE email = ?', [email]))[0][0];
      const { login } = await startLogin(findUser);
      await login(0, ' ADMIN', 'right').expect(201);
      await statusesOf(10, (i) => login(i, 'admin', 'wrong'));

      await login(10, 'admin', 'right').expect(429);
      for (const spelling of ['ádmin', 'ad\u200bmin', 'ａdmin']) {
        expect(await findUser(spelling)).toEqual({ email: 'Admin' });
        await login(11, spelling, 'right').expect(401);
      }
    } finally {
      await database.end();
    }
  });
});

it('testing an app: both examples pass', async () => {
  await recipe('Testing an app').comesBackAfterAMinute();
  const { LoginController } = recipe('Login', { findUser: () => undefined, isPassword: () => false });
  await recipe('Testing a controller', { LoginController }).refusesTheSixthLogin();
});

it('your own headers: a refusal at the edge is readable by the site alone, and a preflight passes', async () => {
  const { rateLimits } = recipe('Your own headers', {}, 'requests');
  const { http, service } = await startApp(null, {
    imports: [rateLimits],
    controllers: [Home],
    configure: (app) => app.enableCors(),
  });
  await http
    .get('/')
    .expect(200)
    .expect('X-RateLimit-Reset', /^\d\d?$/);
  await service.block({ ip: '127.0.0.1' }, 600, 'edge');

  const from = async (origin: string) =>
    (await http.get('/').set('Origin', origin).expect(429)).headers['access-control-allow-origin'];
  expect(await from('https://app.example.com')).toBe('https://app.example.com');
  expect(await from('https://other.example.com')).toBeUndefined();
  await http.options('/').expect(204);
});

it('a manual check: a code that was not delivered is refunded', async () => {
  const deliver = jest.fn().mockResolvedValueOnce(false).mockResolvedValue(true);
  const { sendCode } = recipe('Service', { deliver }, 'reference');
  const { service } = await startService();

  for (let i = 0; i < 4; i++) await sendCode(service, '555');
  await expect(sendCode(service, '555')).rejects.toMatchObject({ status: 429 });
  expect(deliver).toHaveBeenCalledTimes(4);
});

it('Cloudflare: each visitor has a budget', async () => {
  const { http } = await startApp(null, { imports: [recipe('Cloudflare').rateLimits], controllers: [Home] });

  for (const visitor of ['203.0.113.7', '203.0.113.8'])
    await http.get('/').set('CF-Connecting-IP', visitor).expect('X-RateLimit-Remaining', '59');
});

it("serverless: the client is the event's, and a refund is made before the handler returns", async () => {
  const { storage, link } = fakeStore();
  const answered: string[] = [];
  link.after = (command) => sleep(20).then(() => answered.push(command!.kind));
  const limits = RateLimitModule.forRoot({ storage, maxRequests: 1, count: 'failures' });
  @Module({ imports: [limits], controllers: [Home] })
  class AppModule {}
  const { handler, started } = recipe('Serverless', { AppModule });
  const requestContext = { http: { method: 'GET', sourceIp: '203.0.113.7' } };
  const event = { version: '2.0', rawPath: '/', rawQueryString: '', headers: {}, requestContext };
  const { app } = await started;
  const clients: string[] = [];
  app.get(RateLimitService).events.subscribe(({ client }) => clients.push(client));

  try {
    expect(await handler(event, {})).toMatchObject({ statusCode: 200 });
    expect([answered.at(-1), ...clients]).toEqual(['refund', '203.0.113.7']);
  } finally {
    await app.close();
  }
});

it('server-sent events: a third stream is refused until one is closed', async () => {
  const { PricesController } = recipe('Server-sent events', { prices: NEVER.pipe(startWith({ data: '1' })) });
  const { url, service } = await startApp({}, { controllers: [PricesController] });
  const open = async () => (await once(get(`${url}/prices`), 'response'))[0];
  const streams = [await open(), await open(), await open()];
  expect(streams.map(({ statusCode }) => statusCode)).toEqual([200, 200, 429]);

  streams[0].destroy();

  await eventually(async () =>
    expect((await service.peek({ ip: '127.0.0.1' }, 'open-streams')).used).toBe(1),
  );
  expect((await open()).statusCode).toBe(200);
});

it.each([
  ['memory', 200],
  [{ execute: () => Promise.reject(new Error('down')) }, 503],
] as const)('a health check: with the storage %p it answers %d', async (storage, status) => {
  const { HealthController } = recipe('A health check');
  const { http, service } = await startApp(
    { storage },
    { imports: [TerminusModule], controllers: [HealthController] },
  );
  await service.consume('ada');

  await http.get('/health').expect(status, /rateLimitStore/);
});

it('GraphQL query complexity: an operation costs its fields', async () => {
  @Resolver()
  class Posts {
    @Query() post() {
      return { title: 'title' };
    }
  }
  const typeDefs = 'type Query { post: Post } type Post { title: String }';
  const { http } = await startApp(
    {},
    {
      imports: [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs })],
      providers: [Posts, recipe('GraphQL query complexity').ComplexityPlugin],
    },
  );
  const titles = Array.from({ length: 399 }, (_, i) => `t${i}: title`);
  const send = () => http.post('/graphql').send({ query: `{ post { ${titles} } }` });

  expect(await statusesOf(2, send)).toEqual([200, 200]);
  const { body } = await send().expect(429);
  expect(body.errors[0].extensions).toMatchObject({ code: 'RATE_LIMITED', cost: 400, retryAfterSeconds: 12 });
});

describeWith('redis', 'pacing a worker', (server) => {
  it('makes the eleventh call wait, and delays a job whose turn is far off', async () => {
    const connection = { host: '127.0.0.1', port: server().port };
    const calledAtMs: number[] = [];
    const { startWorker } = recipe('Pacing a worker', { callVendor: () => calledAtMs.push(Date.now()) });
    const [redis, queue] = [new Redis(connection), new Queue('vendor-calls', { connection })];
    const { worker, limiter } = await startWorker(redis, connection);
    const log = jest.spyOn(console, 'error').mockImplementation(() => {});
    const startMs = Date.now();

    try {
      await queue.addBulk(Array(12).fill({ name: 'call', data: {} }));
      await eventually(() => expect(calledAtMs).toHaveLength(12));
      expect(calledAtMs[10] - startMs).toBeGreaterThanOrEqual(1000);

      await limiter.block('our-account', 600, 'vendor');
      await queue.add('call', {});
      await eventually(async () => expect(await queue.getDelayedCount()).toBe(1));
    } finally {
      for (const each of [worker, limiter, queue]) await each.close();
      redis.disconnect();
      log.mockRestore();
    }
  });
});
