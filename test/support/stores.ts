import type { RateLimitStore } from 'nestjs-rate-limits';
import type { DataSource } from 'typeorm';
import { openDataSource, type SqlTarget } from './data-sources.js';
import { PLAIN_CLIENTS, type PlainTarget } from './plain-clients.js';
import { createRedisClient, REDIS_TARGETS, type RedisTarget } from './redis-clients.js';

export { describeWithBetterSqlite3, openDataSource, type SqlTarget } from './data-sources.js';
export { createRedisClient, type RedisTarget } from './redis-clients.js';

export type Target = SqlTarget | RedisTarget | PlainTarget;

export interface ConnectOptions {
  /** For the store's constructor: `tableName`, `dialect`, `keyPrefix`... */
  store?: object;
  /** For the DataSource or the client: `poolSize`... */
  connection?: object;
}

export interface Connection {
  /** Not yet opened: the module does that. */
  store: RateLimitStore;
  dataSource?: DataSource;
  /** The Redis client. */
  client?: any;
  /** The pool or client of a `SqlStore`, or the `Db` of a `MongoStore`. */
  raw?: any;
  ping?(): Promise<unknown>;
  /** Closes the DataSource or client, which no store does. */
  close(): Promise<void>;
}

export const isRedis = (target: Target): target is RedisTarget =>
  REDIS_TARGETS.includes(target as RedisTarget);

const isPlain = (target: Target): target is PlainTarget => target in PLAIN_CLIENTS;

export const isMongo = (target: Target) => target === 'mongodb' || target === 'mongoose';

export const isTypeOrm = (target: Target): target is SqlTarget => !isRedis(target) && !isPlain(target);

/** Connects as an app would, and makes a store on that connection. */
export function connect(
  target: SqlTarget,
  url?: string,
  options?: ConnectOptions,
): Promise<Connection & { dataSource: DataSource }>;
export function connect(target: Target, url?: string, options?: ConnectOptions): Promise<Connection>;
export async function connect(
  target: Target,
  url?: string,
  options: ConnectOptions = {},
): Promise<Connection> {
  if (isPlain(target)) return PLAIN_CLIENTS[target](url!, options.store, options.connection);
  if (isRedis(target)) {
    const { RedisStore } = await import('nestjs-rate-limits/redis');
    const { client, close } = createRedisClient(target, url!, options.connection);
    await client.connect();
    return { store: new RedisStore(client, options.store), client, close };
  }
  const { TypeOrmStore } = await import('nestjs-rate-limits/typeorm');
  const dataSource = await openDataSource(target, url, options.connection);
  return {
    store: new TypeOrmStore(dataSource, options.store),
    dataSource,
    async close() {
      if (dataSource.isInitialized) await dataSource.destroy();
    },
  };
}
