import 'reflect-metadata';
import { dataSource, mongoDb, mysqlPool, pgPool, postgresJs, redisClient } from './clients.mjs';
import { load } from './package.mjs';

/** A busy machine should make a check slow, not degraded. */
export const STORE_TIMEOUT_MS = 30_000;

const CLIENTS = { pgDriver: pgPool, postgresJsDriver: postgresJs, mysql2Driver: mysqlPool };

export async function storageFor(contestant, { store, url, name }) {
  if (store === 'memory') return 'memory';
  if (store === 'redis') {
    const { RedisStore } = await load(contestant, '/redis');
    return new RedisStore(redisClient(url), { keyPrefix: `${name}:` });
  }
  if (store === 'mongodb') {
    const { MongoStore } = await load(contestant, '/mongodb');
    return new MongoStore(mongoDb(url), { collectionName: name });
  }
  const { driver, storeOptions } = contestant;
  const options = { tableName: name, ...storeOptions };
  if (driver) {
    const sql = await load(contestant, '/sql');
    return new sql.SqlStore(sql[driver](CLIENTS[driver](url)), options);
  }
  const { TypeOrmStore } = await load(contestant, '/typeorm');
  return new TypeOrmStore(await dataSource(store, url), options);
}

/** `options` are further options of the module. */
export async function openOurs(contestant, place, { maxRequests, windowSeconds }, options) {
  const { NestFactory } = await import('@nestjs/core');
  const { RateLimitModule, RateLimitService } = await load(contestant);
  const { policy } = contestant;
  const holdsPlaces = policy.strategy === 'concurrency';
  const limiter = RateLimitModule.forRoot({
    maxRequests,
    ...(holdsPlaces || policy.period ? {} : { windowSeconds }),
    ...policy,
    storage: await storageFor(contestant, place),
    storeTimeoutMs: STORE_TIMEOUT_MS,
    ...options,
  });
  const app = await NestFactory.createApplicationContext(
    { module: class {}, imports: [limiter] },
    { logger: ['error', 'warn'] },
  );
  const service = app.get(RateLimitService);

  async function takeAndGiveBack(key) {
    const decision = await service.consume(key);
    await service.release(decision);
    return decision;
  }

  return {
    check: holdsPlaces ? takeAndGiveBack : (key) => service.consume(key),
    isSound: (decision) => decision.allowed && !decision.degraded,
    spent: async (key) => maxRequests - (await service.peek(key)).remaining,
    givesBack: holdsPlaces,
    close: () => app.close(),
  };
}
