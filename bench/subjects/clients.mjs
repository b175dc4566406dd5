// Every library reaches a store through the same clients, with their defaults: SQL pools have 10 connections.
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

export const BETTER_SQLITE3 = new URL(
  '../../test/native/node_modules/better-sqlite3/lib/index.js',
  import.meta.url,
);

export const sqliteDriver = () => require('../../test/native/node_modules/better-sqlite3');
export const redisClient = (url) => new (require('ioredis').Redis)(url);
export const pgPool = (url) => new (require('pg').Pool)({ connectionString: url });
export const postgresJs = (url) => require('postgres').default(url);
export const mysqlPool = (url) => require('mysql2').createPool(url);
export const mongoDb = (url) => new (require('mongodb').MongoClient)(url).db('bench');

export function dataSource(store, url) {
  const sqlite = () => ({ type: 'better-sqlite3', database: url, driver: sqliteDriver(), enableWAL: true });
  return new (require('typeorm').DataSource)(
    store === 'sqlite' ? sqlite() : { type: store, url },
  ).initialize();
}
