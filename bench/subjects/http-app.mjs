// A Nest app with one route behind one limiter. Clients are told apart by the platform's `req.ip`.
import 'reflect-metadata';
import { Controller, Get } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { EXPRESS_RATE_LIMIT, HEADERS_ONLY, HITLIMIT, MAP_COUNTER, THROTTLER } from '../contestants.mjs';
import { sum } from '../sum.mjs';
import { load } from './ours.mjs';

class HelloController {
  hello() {
    return { hello: 'world' };
  }
}
Get()(
  HelloController.prototype,
  'hello',
  Object.getOwnPropertyDescriptor(HelloController.prototype, 'hello'),
);
Controller()(HelloController);

/** The least that any limiter which writes the three headers could cost. */
function headersOnly() {
  let requests = 0;
  const canActivate = (context) => {
    const response = context.switchToHttp().getResponse();
    response.header('X-RateLimit-Limit', '10000');
    response.header('X-RateLimit-Remaining', '9999');
    response.header('X-RateLimit-Reset', '1800000000');
    requests++;
    return true;
  };
  return { providers: [{ provide: APP_GUARD, useValue: { canActivate } }], counted: () => requests };
}

/** The least that a working limiter could cost: it reads the address and the clock, and never frees a key. */
function mapCounter({ maxRequests, windowSeconds }) {
  const windows = new Map();
  const canActivate = (context) => {
    const [{ ip }, response] = context.getArgs();
    const nowMs = Date.now();
    let window = windows.get(ip);
    if (!window || window.endMs <= nowMs)
      windows.set(ip, (window = { count: 0, endMs: nowMs + windowSeconds * 1000 }));
    response.header('X-RateLimit-Limit', String(maxRequests));
    response.header('X-RateLimit-Remaining', String(maxRequests - ++window.count));
    response.header('X-RateLimit-Reset', String(Math.ceil(window.endMs / 1000)));
    return window.count <= maxRequests;
  };
  return {
    providers: [{ provide: APP_GUARD, useValue: { canActivate } }],
    counted: () => sum([...windows.values()].map(({ count }) => count)),
  };
}

async function throttler({ maxRequests, windowSeconds }) {
  const { ThrottlerGuard, ThrottlerModule, ThrottlerStorage } = await import('@nestjs/throttler');
  return {
    imports: [ThrottlerModule.forRoot([{ limit: maxRequests, ttl: windowSeconds * 1000 }])],
    providers: [{ provide: APP_GUARD, useClass: ThrottlerGuard }],
    counted: (app) =>
      sum([...app.get(ThrottlerStorage).storage.values()].map(({ totalHits }) => totalHits.get('default'))),
  };
}

/** Its guard calls `setHeader`, which only Express has. By default it would write six headers to our three. */
async function hitlimit({ maxRequests, windowSeconds }) {
  const { HitLimitGuard, HitLimitModule } = await import('@joint-ops/hitlimit/nest');
  const options = { limit: maxRequests, window: windowSeconds * 1000, headers: { standard: false } };
  return {
    imports: [HitLimitModule.register(options)],
    providers: [{ provide: APP_GUARD, useExisting: HitLimitGuard }],
    counted: (app) => sum([...app.get(HitLimitGuard).store.hits.values()].map(({ count }) => count)),
  };
}

async function expressRateLimit({ maxRequests, windowSeconds }) {
  const { rateLimit } = await import('express-rate-limit');
  const middleware = rateLimit({ limit: maxRequests, windowMs: windowSeconds * 1000, validate: false });
  return {
    middleware,
    async counted(_app, addresses) {
      const clients = await Promise.all(addresses.map((address) => middleware.getKey(address)));
      return sum(clients.map((client) => client?.totalHits ?? 0));
    },
  };
}

async function ours(limit, contestant) {
  const { RateLimitModule, RateLimitService } = await load(contestant);
  return {
    imports: [RateLimitModule.forRoot({ ...limit, ...contestant.policy })],
    async counted(app, addresses) {
      const decisions = await Promise.all(addresses.map((ip) => app.get(RateLimitService).peek({ ip })));
      return sum(decisions.map(({ limit, remaining }) => limit - remaining));
    },
  };
}

/** Ours with both kinds of metrics and the dashboard. Its count is the one that Prometheus scrapes. */
async function observed(limit, contestant) {
  const { RateLimitPrometheusModule } = await import('nestjs-rate-limits/prometheus');
  const { RateLimitOpenTelemetryModule } = await import('nestjs-rate-limits/opentelemetry');
  const { RateLimitDashboardModule } = await import('nestjs-rate-limits/dashboard');
  const { register } = await import('prom-client');
  return {
    imports: [
      ...(await ours(limit, contestant)).imports,
      RateLimitPrometheusModule.forRoot(),
      RateLimitOpenTelemetryModule.forRoot(),
      RateLimitDashboardModule.forRoot({ guard: { canActivate: () => false } }),
    ],
    counted: async () => Number(/outcome="allowed"} (\d+)/.exec(await register.metrics())[1]),
  };
}

async function adapterFor(platform) {
  if (platform === 'fastify') {
    const { FastifyAdapter } = await import('@nestjs/platform-fastify');
    return new FastifyAdapter({ trustProxy: true });
  }
  const { ExpressAdapter } = await import('@nestjs/platform-express');
  const adapter = new ExpressAdapter();
  adapter.set('trust proxy', true);
  return adapter;
}

const LIMITERS = {
  ours,
  observed,
  [HEADERS_ONLY.library]: headersOnly,
  [MAP_COUNTER.library]: mapCounter,
  [THROTTLER.library]: throttler,
  [HITLIMIT.library]: hitlimit,
  [EXPRESS_RATE_LIMIT.library]: expressRateLimit,
};

export async function open({ contestant, platform, limit }) {
  const { counted, middleware, ...parts } = await LIMITERS[contestant.library](limit, contestant);
  const root = { module: class {}, controllers: [HelloController], ...parts };
  const app = await NestFactory.create(root, await adapterFor(platform), { logger: ['error', 'warn'] });
  if (middleware) app.use(middleware);
  await app.listen(0, '127.0.0.1');
  return { url: () => app.getUrl(), counted: (addresses) => counted(app, addresses) };
}
