// Each contestant behind one face: `check(key)` is its own call with nothing around it, `isSound` tells
// whether that call's answer was an admission by the store, and `spent(key)` is what it has counted.
import 'reflect-metadata';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const BETTER_SQLITE3 = '../../test/native/node_modules/better-sqlite3';

/** A busy machine should make a check slow, not degraded. */
const STORE_TIMEOUT_MS = 30_000;

async function ourStorage({ store, url, name }) {
  if (store === 'memory') return 'memory';
  if (store === 'redis') {
    const { RedisStore } = await import('nestjs-rate-limits/redis');
    return new RedisStore(new (require('ioredis').Redis)(url), { keyPrefix: `${name}:` });
  }
  const { TypeOrmStore } = await import('nestjs-rate-limits/typeorm');
  const { DataSource } = await import('typeorm');
  const dataSource = new DataSource(
    store === 'sqlite'
      ? { type: 'better-sqlite3', database: url, driver: require(BETTER_SQLITE3), enableWAL: true }
      : { type: store, url },
  );
  return new TypeOrmStore(await dataSource.initialize(), { tableName: name });
}

async function ours(strategy, place, limit, options) {
  const { NestFactory } = await import('@nestjs/core');
  const { RateLimitModule, RateLimitService } = await import('nestjs-rate-limits');
  const storage = await ourStorage(place);
  const limiter = RateLimitModule.forRoot({
    ...limit,
    ...options,
    strategy,
    storage,
    storeTimeoutMs: STORE_TIMEOUT_MS,
  });
  const app = await NestFactory.createApplicationContext(
    { module: class {}, imports: [limiter] },
    { logger: ['error', 'warn'] },
  );
  const service = app.get(RateLimitService);
  return {
    check: (key) => service.consume(key),
    isSound: (decision) => decision.allowed && !decision.degraded,
    spent: async (key) => limit.maxRequests - (await service.peek(key)).remaining,
  };
}

/** The class and options for a store. Pools have the size of 10 that TypeORM's have too. */
function flexibleSetUp({ store, url, name }) {
  switch (store) {
    case 'memory':
      return ['RateLimiterMemory', {}];
    case 'redis':
      return ['RateLimiterRedis', { storeClient: new (require('ioredis').Redis)(url), keyPrefix: name }];
    case 'postgres':
      return [
        'RateLimiterPostgres',
        { storeClient: new (require('pg').Pool)({ connectionString: url }), tableName: name },
      ];
    case 'mariadb':
      return [
        'RateLimiterMySQL',
        {
          storeClient: require('mysql2').createPool(url),
          storeType: 'pool',
          dbName: 'test',
          tableName: name,
        },
      ];
    case 'sqlite': {
      const storeClient = new (require(BETTER_SQLITE3))(url);
      storeClient.pragma('journal_mode = WAL');
      return ['RateLimiterSQLite', { storeClient, storeType: 'better-sqlite3', tableName: name }];
    }
  }
}

async function flexible(place, { maxRequests, windowSeconds }, tuning) {
  const [className, options] = flexibleSetUp(place);
  let limiter;
  await new Promise((resolve, reject) => {
    const Limiter = require('rate-limiter-flexible')[className];
    limiter = new Limiter({ ...options, ...tuning, points: maxRequests, duration: windowSeconds }, (error) =>
      error ? reject(error) : resolve(),
    );
    if (!options.tableName) resolve();
  });
  return {
    check: (key) => limiter.consume(key),
    isSound: (answer) => answer.remainingPoints > 0,
    spent: async (key) => (await limiter.get(key)).consumedPoints,
  };
}

/** Its storage alone, without the hashing of keys that its guard does. */
function throttler({ maxRequests, windowSeconds }) {
  const storage = new (require('@nestjs/throttler').ThrottlerStorageService)();
  const ttlMs = windowSeconds * 1000;
  return {
    check: (key) => storage.increment(key, ttlMs, maxRequests, ttlMs, 'default'),
    isSound: (record) => !record.isBlocked,
    spent: (key) => storage.storage.get(key).totalHits.get('default'),
  };
}

/** `options` are further options of our module. */
export async function openLimiter({ contestant, place = { store: 'memory' }, limit }, options = {}) {
  if (contestant === 'flexible') return flexible(place, limit);
  // Its prefix costs it a new string for each check, and in memory it needs none.
  if (contestant === 'unprefixed') return flexible(place, limit, { keyPrefix: '' });
  if (contestant === 'throttler') return throttler(limit);
  return ours(contestant, place, limit, options);
}

export function unsound(answer) {
  return new Error(`A check was refused, degraded or miscounted: ${JSON.stringify(answer)}`);
}
