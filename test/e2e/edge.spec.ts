import { once } from 'node:events';
import { connect } from 'node:net';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, Module, UnauthorizedException, UseGuards } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { MercuriusDriver } from '@nestjs/mercurius';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import express from 'express';
import { RateLimit, RateLimitModule, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { type RateLimitPolicy, SkipRateLimit } from 'nestjs-rate-limits';
import { io } from 'socket.io-client';
import supertest from 'supertest';
import { WebSocket } from 'ws';
import { type AppOptions, PLATFORMS, startApp, startService, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { freePort } from '../support/free-port.js';
import { countingStore, eventsOf } from '../support/observed.js';

const flood = (policy: RateLimitPolicy = {}, options: RateLimitModuleOptions = {}) => ({
  policies: { flood: { maxRequests: 2, ...policy } },
  edgeLimits: ['flood'],
  ...options,
});

@Controller()
class Shop {
  @Get('open') open() {}
  @Get('skipped') @SkipRateLimit() skipped() {}
  @Get('once') @RateLimit(1, 60) once() {}
  @Get('same') @RateLimit('flood') same() {}
  @Get('dear') @RateLimit({ policy: 'flood', cost: 4 }) dear() {}
  @Get('locked') @UseGuards({ canActivate: () => false }) @RateLimit({ afterGuards: true }) locked() {}
}

/** The status of a WebSocket handshake. */
async function handshake(url: string, options = {}, protocol?: string) {
  const socket = new WebSocket(url, protocol, options).on('error', () => {});
  const refused = once(socket, 'unexpected-response').then(([, response]) => response);
  const response = await Promise.race([refused, once(socket, 'open').then(() => ({ statusCode: 101 }))]);
  socket.terminate();
  return { status: response.statusCode, headers: response.headers };
}

describe.each(PLATFORMS)('edgeLimits on %s', (platform) => {
  async function start(options: RateLimitModuleOptions, rest: AppOptions = {}) {
    const started = await startApp(options, { platform, controllers: [Shop], ...rest });
    return { ...started, events: eventsOf(started.service) };
  }

  it('sees a malformed URL on Express, while Fastify answers it first', async () => {
    const { http } = await start(flood({ maxRequests: 0 }));
    await http.get('/%E0%A4').expect(platform === 'fastify' ? 400 : 429);
  });

  it('refuses unmatched routes with the standard 429', async () => {
    const { http, events } = await start(flood({ message: 'Slow down.' }));
    expect(await statusesOf(2, (i) => http.get(`/nowhere/${i}`))).toEqual([404, 404]);
    const { status, headers, body } = await http.get('/open');
    expect(status).toBe(429);
    expect(headers).toMatchObject({
      'retry-after': '60',
      'x-ratelimit-limit': '2',
      'x-ratelimit-remaining': '0',
    });
    expect(body).toEqual({
      statusCode: 429,
      error: 'Too Many Requests',
      message: 'Slow down.',
      retryAfterSeconds: 60,
      policy: 'flood',
    });
    expect(events).toEqual(['allowed', 'allowed', 'refused']);
  });

  it('comes before middleware and static files, on a shared store too', async () => {
    const middleware = jest.fn((_req, _res, next) => next());
    const configure = (app) =>
      app.use(middleware).useStaticAssets(platform === 'express' ? __dirname : { root: __dirname });
    const { http } = await start(flood({}, { storage: countingStore().storage }), { configure });
    expect(await statusesOf(3, () => http.get('/edge.spec.ts'))).toEqual([200, 200, 429]);
    expect(middleware).toHaveBeenCalledTimes(2);
  });

  it('covers CORS preflights', async () => {
    const { http } = await start(flood(), { configure: (app) => app.enableCors() });
    const headers = { origin: 'https://shop.example', 'access-control-request-method': 'GET' };
    expect(await statusesOf(3, () => http.options('/open').set(headers))).toEqual([204, 204, 429]);
  });

  it('holds in an app from NestFactory', async () => {
    @Module({ imports: [RateLimitModule.forRoot(flood({ maxRequests: 1, strategy: 'slidingWindow' }))] })
    class AppModule {}
    const answer = (_req, res) => res.end();
    const adapter = platform === 'express' ? new ExpressAdapter(express().use(answer)) : new FastifyAdapter();
    const app = await NestFactory.create(AppModule, adapter, { logger: false });
    await app.use(answer).listen(0, '127.0.0.1');
    const statuses = await statusesOf(2, () => supertest(app.getHttpServer()).get('/')).finally(() =>
      app.close(),
    );
    expect(statuses).toEqual([200, 429]);
  });

  it('follows skip and exempt, and no decorator', async () => {
    const skip = (req) => req.originalUrl === '/open' && req.ip === '127.0.0.1';
    const { http } = await start(
      flood({ maxRequests: 0, skip }, { trustProxy: true, exempt: ['203.0.113.1'] }),
    );
    await http.get('/skipped').expect(429);
    await http.get('/open').expect(200);
    await http.get('/skipped').set('x-forwarded-for', '203.0.113.1').expect(200);
  });

  it('counts a request once, reports the tightest limit, and keeps its charge after a later refusal', async () => {
    const { http, events } = await start(flood({ maxRequests: 5 }));
    await http.get('/once').expect(200).expect('x-ratelimit-limit', '1');
    await http.get('/once').expect(429);
    await http.get('/skipped').expect(200).expect('x-ratelimit-remaining', '2');
    await http.get('/locked').expect(403);
    await http.get('/open').expect(200).expect('x-ratelimit-remaining', '0');
    expect(events).toEqual(['allowed', 'refused', 'allowed', 'allowed', 'allowed']);
  });

  it("charges a policy that a route names too once, at the route's cost", async () => {
    const { http } = await start(flood({ maxRequests: 10 }));
    await http.get('/same').expect('x-ratelimit-remaining', '9');
    await http.get('/dear').expect('x-ratelimit-remaining', '5');
  });

  it("judges count: 'failures' by the status", async () => {
    const { http } = await start(flood({ count: 'failures' }));
    const paths = ['/open', '/skipped', '/open', '/nowhere', '/locked', '/open'];
    expect(await statusesOf(6, (i) => http.get(paths[i]))).toEqual([200, 200, 200, 404, 403, 429]);
  });

  it('keeps a place while the handler works for a client that has left', async () => {
    let finish: (() => void) | undefined;
    let hasLeft = false;
    @Controller()
    class Slow {
      @Get('slow') @SkipRateLimit() slow() {
        return new Promise<void>((resolve) => (finish = resolve));
      }
    }
    const { http, url, app } = await start(flood({ strategy: 'concurrency', maxRequests: 1 }), {
      controllers: [Slow],
    });
    app.getHttpServer().once('connection', (socket) => socket.on('close', () => (hasLeft = true)));
    const client = new AbortController();
    fetch(`${url}/slow`, client).catch(() => {});
    await eventually(() => expect(finish).toBeDefined());
    client.abort();
    await eventually(() => expect(hasLeft).toBe(true));
    await http.get('/nowhere').expect(429);
    finish!();
    expect(await statusesOf(2, () => http.get('/nowhere'))).toEqual([404, 404]);
  });

  it("answers for a function that throws, and for an outage under 'deny'", async () => {
    const keyFunction = (req) => {
      if (req.url === '/open') throw new UnauthorizedException();
      return req.url === '/once' ? req.user.id : 'ada';
    };
    const storage = { execute: () => Promise.reject(new Error('down')) };
    const { http, logs } = await start(flood({ keyFunction, onStoreError: 'deny' }, { storage }));
    expect(await statusesOf(3, (i) => http.get(['/open', '/once', '/skipped'][i]))).toEqual([401, 500, 503]);
    expect(logs).toContainEqual(expect.stringMatching(/^error: A function of a policy in edgeLimits threw/));
  });

  it('covers GraphQL introspection and subscriptions, and counts a query of one field once', async () => {
    @Resolver()
    class Versions {
      @Query() version() {
        return '1';
      }
    }
    const driver =
      platform === 'express'
        ? { driver: ApolloDriver, subscriptions: { 'graphql-ws': true } }
        : { driver: MercuriusDriver, subscription: true };
    const imports = [GraphQLModule.forRoot<any>({ typeDefs: 'type Query { version: String }', ...driver })];
    const { http, url, events } = await start(flood({ maxRequests: 3 }), { imports, providers: [Versions] });
    const send = (query: string) => http.post('/graphql').send({ query });
    const subscribe = async () => (await handshake(`${url}/graphql`, {}, 'graphql-transport-ws')).status;
    await send('{ version }').expect(200, { data: { version: '1' } });
    expect(await subscribe()).toBe(101);
    expect(await statusesOf(2, () => send('{ __schema { types { name } } }'))).toEqual([200, 429]);
    expect(await subscribe()).toBe(429);
    expect(events).toEqual(['allowed', 'allowed', 'allowed', 'refused', 'refused']);
  });

  describe.each(["the app's port", 'a port of its own'])('a gateway on %s', (where) => {
    async function startGateway(Adapter: any, options: RateLimitModuleOptions) {
      const port = where === "the app's port" ? 0 : await freePort();
      @WebSocketGateway(port, { host: '127.0.0.1' })
      class Chat {
        @SubscribeMessage('say') say() {
          return 'said';
        }
      }
      const configure = (app) => app.useWebSocketAdapter(new Adapter(app));
      const started = await start(options, { providers: [Chat], configure });
      return { ...started, url: port ? `http://127.0.0.1:${port}` : started.url };
    }

    it('has its ws handshakes limited, for each client', async () => {
      const { url, events } = await startGateway(WsAdapter, flood({}, { storage: countingStore().storage }));
      expect(await statusesOf(2, () => handshake(url))).toEqual([101, 101]);
      expect(await handshake(url)).toMatchObject({ status: 429, headers: { 'retry-after': '60' } });
      expect(await handshake(url, { localAddress: '127.0.0.2' })).toMatchObject({ status: 101 });
      expect(events).toEqual(['allowed', 'allowed', 'refused', 'allowed']);
    });

    it('has its Socket.IO handshakes limited, and not its messages', async () => {
      const { url, events } = await startGateway(IoAdapter, flood());
      const socket = io(url, { transports: ['websocket'], forceNew: true });
      for (let i = 0; i < 3; i++) expect(await socket.emitWithAck('say')).toBe('said');
      socket.close();
      const poll = () => supertest(url).get('/socket.io/?EIO=4&transport=polling');
      expect(await statusesOf(2, poll)).toEqual([200, 429]);
      expect(await handshake(`${url}/socket.io/?EIO=4&transport=websocket`)).toMatchObject({ status: 429 });
      expect(events).toEqual([...Array(5).fill('allowed'), 'refused', 'refused']);
    });
  });
});

it('refuses a handshake that follows an unanswered request on its connection', async () => {
  @WebSocketGateway()
  class Chat {}
  const configure = (app) => app.useWebSocketAdapter(new WsAdapter(app));
  const { url } = await startApp(flood({ maxRequests: 1 }), {
    controllers: [Shop],
    providers: [Chat],
    configure,
  });
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  socket.write(
    'GET /open HTTP/1.1\r\nHost: shop\r\n\r\n' +
      'GET / HTTP/1.1\r\nHost: shop\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n',
  );
  expect((await socket.toArray()).join('')).toContain('HTTP/1.1 429 Too Many Requests');
});

it("covers Fastify's inject()", async () => {
  const { app } = await startApp(flood(), { platform: 'fastify' });
  const inject = async () => ({ status: (await (app as any).inject('/')).statusCode });
  expect(await statusesOf(3, inject)).toEqual([404, 404, 429]);
});

it('calls an unnamed limit edge', async () => {
  const { http } = await startApp({ edgeLimits: { maxRequests: 0 } });
  expect((await http.get('/')).body.policy).toBe('edge');
});

it('checks nothing with enabled: false', async () => {
  const { http } = await startApp(flood({ maxRequests: 0 }, { enabled: false }));
  await http.get('/').expect(404);
});

it.each([
  [{ edgeLimits: ['flod'] }, /Unknown policy "flod" in edgeLimits of RateLimitModule/],
  [flood({ afterGuards: true }), /'flood' in edgeLimits .* has afterGuards/],
  [flood({ perRoute: true }), /'flood' in edgeLimits .* has perRoute/],
])('fails start-up for %j', async (options, message) => {
  await expect(startService(options)).rejects.toThrow(message);
});
