import 'reflect-metadata';
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import { dataSource, mongoDb, mysqlPool, pgPool, postgresJs, redisClient } from './clients.mjs';

/** A busy machine should make a check slow, not degraded. */
export const STORE_TIMEOUT_MS = 30_000;

const CLIENTS = { pgDriver: pgPool, postgresJsDriver: postgresJs, mysql2Driver: mysqlPool };

/** An entry point of this checkout's build, or of the package in the contestant's `packageFolder`. */
export function load({ packageFolder }, subpath = '') {
  const { resolve } = createRequire(packageFolder ? `${packageFolder}/package.json` : import.meta.url);
  return import(pathToFileURL(resolve(`nestjs-rate-limits${subpath}`)));
}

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

/** No option turns off what a process remembers for an outage, so measuring its cost takes a patch. */
async function stopRemembering() {
  const { LastKnown } = await import('../../dist/esm/limiter/store/last-known.js');
  assert(LastKnown.prototype.learn, 'The method that the benchmark patches is gone.');
  LastKnown.prototype.learn = () => {};
}

/** `options` are further options of the module. */
export async function openOurs(contestant, place, { maxRequests, windowSeconds }, options) {
  const { NestFactory } = await import('@nestjs/core');
  const { RateLimitModule, RateLimitService } = await load(contestant);
  const { policy, forgets } = contestant;
  if (forgets) await stopRemembering();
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
  };
}
