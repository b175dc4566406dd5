// Each peer at its fastest: its own lowest public call, with nothing around it.
import { createRequire, register } from 'node:module';
import { FLEXIBLE, HITLIMIT, SEMAPHORE, THROTTLER } from '../contestants.mjs';
import { BETTER_SQLITE3, mongoDb, mysqlPool, pgPool, redisClient, sqliteDriver } from './clients.mjs';

const require = createRequire(import.meta.url);

/** The class and options for each store. */
const FLEXIBLE_STORES = {
  // A prefix costs it a new string for each check, and in memory it needs none.
  memory: () => ['RateLimiterMemory', { keyPrefix: '' }],
  redis: (url, name) => ['RateLimiterRedis', { storeClient: redisClient(url), keyPrefix: name }],
  mongodb: (url, name) => ['RateLimiterMongo', { storeClient: mongoDb(url), keyPrefix: name }],
  postgres: (url, name) => ['RateLimiterPostgres', { storeClient: pgPool(url), tableName: name }],
  mariadb: (url, name) => [
    'RateLimiterMySQL',
    { storeClient: mysqlPool(url), storeType: 'pool', dbName: 'test', tableName: name },
  ],
  sqlite(url, name) {
    const storeClient = new (sqliteDriver())(url);
    storeClient.pragma('journal_mode = WAL');
    return ['RateLimiterSQLite', { storeClient, storeType: 'better-sqlite3', tableName: name }];
  },
};

async function flexible({ store, url, name }, { maxRequests, windowSeconds }) {
  const [className, options] = FLEXIBLE_STORES[store](url, name);
  let limiter;
  await new Promise((resolve, reject) => {
    const Limiter = require('rate-limiter-flexible')[className];
    limiter = new Limiter({ ...options, points: maxRequests, duration: windowSeconds }, (error) =>
      error ? reject(error) : resolve(),
    );
    if (!options.tableName) resolve();
  });
  await limiter.createIndexes?.(); // On MongoDB, the constructor does not wait for them.
  return {
    check: (key) => limiter.consume(key),
    isSound: (answer) => answer.remainingPoints > 0,
    spent: async (key) => (await limiter.get(key))?.consumedPoints ?? 0,
  };
}

const hitlimitStores = (name) => import(`@joint-ops/hitlimit/stores/${name}`);

const HITLIMIT_STORES = {
  redis: async (url, name) => (await hitlimitStores('redis')).redisStore({ url, keyPrefix: `${name}:` }),
  mongodb: async (url, name) =>
    (await hitlimitStores('mongodb')).mongoStore({ db: mongoDb(url), collectionPrefix: name }),
  postgres: async (url, name) =>
    (await hitlimitStores('postgres')).postgresStore({ pool: pgPool(url), tablePrefix: name }),
  mariadb: async (url, name) =>
    (await hitlimitStores('mysql')).mysqlStore({ pool: mysqlPool(url).promise(), tablePrefix: name }),
  async sqlite(path) {
    // It imports better-sqlite3 by name, which is installed apart.
    const hook = `export const resolve = (name, context, next) =>
      next(name === 'better-sqlite3' ? ${JSON.stringify(BETTER_SQLITE3)} : name, context);`;
    register(`data:text/javascript,${encodeURIComponent(hook)}`);
    return (await hitlimitStores('sqlite')).sqliteStore({ path });
  },
};

async function hitlimit({ store, url, name }, { maxRequests, windowSeconds }) {
  const counter = await HITLIMIT_STORES[store](url, name);
  const check = (key) => counter.hit(key, windowSeconds * 1000, maxRequests);
  return {
    check,
    isSound: ({ count }) => count <= maxRequests,
    spent: async (key) => (await check(key)).count - 1, // It cannot look without counting.
  };
}

/** Its storage alone, without the hashing of keys that its guard does. */
function throttler(_place, { maxRequests, windowSeconds }) {
  const storage = new (require('@nestjs/throttler').ThrottlerStorageService)();
  const ttlMs = windowSeconds * 1000;
  return {
    check: (key) => storage.increment(key, ttlMs, maxRequests, ttlMs, 'default'),
    isSound: (record) => !record.isBlocked,
    spent: (key) => storage.storage.get(key).totalHits.get('default'),
  };
}

function semaphore({ url, name }, { maxRequests }) {
  const { Semaphore } = require('redis-semaphore');
  const client = redisClient(url);
  return {
    async check(key) {
      const place = new Semaphore(client, `${name}:${key}`, maxRequests);
      const isTaken = await place.tryAcquire();
      await place.release();
      return isTaken;
    },
    isSound: (isTaken) => isTaken,
    spent: (key) => client.zcard(`semaphore:${name}:${key}`),
    givesBack: true,
  };
}

export const PEERS = {
  [FLEXIBLE.library]: flexible,
  [HITLIMIT.library]: hitlimit,
  [THROTTLER.library]: throttler,
  [SEMAPHORE.library]: semaphore,
};
