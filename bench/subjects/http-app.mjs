// A Nest app with one route behind one limiter. Clients are told apart by the platform's `req.ip`.
import 'reflect-metadata';
import { Controller, Get } from '@nestjs/common';
import { APP_GUARD, NestFactory } from '@nestjs/core';
import { EXPRESS_RATE_LIMIT, FLEXIBLE, HEADERS_ONLY, HITLIMIT, THROTTLER } from '../contestants.mjs';
import { sum } from '../sum.mjs';
import { redisClient } from './clients.mjs';
import { STORE_TIMEOUT_MS, storageFor } from './ours.mjs';
import { load } from './package.mjs';
import { PEERS } from './peers.mjs';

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

/** The guard that an app would write around rate-limiter-flexible, which has none of its own. */
async function flexibleGuard(limit, _contestant, place) {
  const { check, spent } = await PEERS[FLEXIBLE.library](place, limit);
  const canActivate = async (context) => {
    const [{ ip }, response] = context.getArgs();
    const { remainingPoints, msBeforeNext } = await check(ip);
    response.header('X-RateLimit-Limit', String(limit.maxRequests));
    response.header('X-RateLimit-Remaining', String(remainingPoints));
    response.header('X-RateLimit-Reset', String(Math.ceil((Date.now() + msBeforeNext) / 1000)));
    return true;
  };
  return {
    providers: [{ provide: APP_GUARD, useValue: { canActivate } }],
    counted: async (_app, addresses) => sum(await Promise.all(addresses.map(spent))),
  };
}

async function throttler({ maxRequests, windowSeconds }, _contestant, { store, url }) {
  const { ThrottlerGuard, ThrottlerModule, ThrottlerStorage } = await import('@nestjs/throttler');
  const throttlers = [{ limit: maxRequests, ttl: windowSeconds * 1000 }];
  const providers = [{ provide: APP_GUARD, useClass: ThrottlerGuard }];
  if (store === 'memory') {
    const counted = (app) =>
      sum([...app.get(ThrottlerStorage).storage.values()].map(({ totalHits }) => totalHits.get('default')));
    return { imports: [ThrottlerModule.forRoot(throttlers)], providers, counted };
  }
  const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis');
  const redis = redisClient(url);
  return {
    imports: [ThrottlerModule.forRoot({ throttlers, storage: new ThrottlerStorageRedisService(redis) })],
    providers,
    // No other contestant has a throttler named 'default' on this server.
    counted: async () => sum((await redis.mget(await redis.keys('{*:default}:hits'))).map(Number)),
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

async function ours(limit, contestant, place) {
  const { RateLimitModule, RateLimitService } = await load(contestant);
  const storage = await storageFor(contestant, place);
  // Under 'deny', a request that the store did not decide fails the run.
  const strict = storage === 'memory' ? {} : { storeTimeoutMs: STORE_TIMEOUT_MS, onStoreError: 'deny' };
  return {
    imports: [RateLimitModule.forRoot({ ...limit, ...contestant.policy, storage, ...strict })],
    async counted(app, addresses) {
      const decisions = await Promise.all(addresses.map((ip) => app.get(RateLimitService).peek({ ip })));
      return sum(decisions.map(({ limit, remaining }) => limit - remaining));
    },
  };
}

/** Ours with both kinds of metrics and the dashboard. Its count is the one that Prometheus scrapes. */
async function observed(limit, contestant, place) {
  const { RateLimitPrometheusModule } = await import('nestjs-rate-limits/prometheus');
  const { RateLimitOpenTelemetryModule } = await import('nestjs-rate-limits/opentelemetry');
  const { RateLimitDashboardModule } = await import('nestjs-rate-limits/dashboard');
  const { register } = await import('prom-client');
  return {
    imports: [
      ...(await ours(limit, contestant, place)).imports,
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
  [FLEXIBLE.library]: flexibleGuard,
  [THROTTLER.library]: throttler,
  [HITLIMIT.library]: hitlimit,
  [EXPRESS_RATE_LIMIT.library]: expressRateLimit,
};

export async function open({ contestant, platform, place, limit }) {
  const { counted, middleware, ...parts } = await LIMITERS[contestant.library](limit, contestant, place);
  const root = { module: class {}, controllers: [HelloController], ...parts };
  const app = await NestFactory.create(root, await adapterFor(platform), { logger: ['error', 'warn'] });
  if (middleware) app.use(middleware);
  await app.listen(0, '127.0.0.1');
  return { url: () => app.getUrl(), counted: (addresses) => counted(app, addresses) };
}
