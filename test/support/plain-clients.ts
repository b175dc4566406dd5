// The clients of SqlStore and MongoStore, made as an app would make them.
import type { RateLimitStore } from 'nestjs-rate-limits';
import { MongoStore } from 'nestjs-rate-limits/mongodb';
import * as sql from 'nestjs-rate-limits/sql';
import { newPrismaClient, requireOrm } from './orms.js';
import { UNDER_JEST } from './servers/mongodb.js';

export interface PlainConnection {
  store: RateLimitStore;
  /** The pool or client that the store was given. */
  raw: any;
  /** Asks the server something, as the app would. */
  ping(): Promise<unknown>;
  close(): Promise<void>;
}

type Connect = (url: string, store?: object, options?: object) => Promise<PlainConnection>;

const postgresJs =
  (load: () => any): Connect =>
  async (url, store, options) => {
    const raw = (await load())(url, { onnotice() {}, ...options });
    return {
      store: new sql.SqlStore(sql.postgresJsDriver(raw), store),
      raw,
      ping: () => raw`SELECT 1`,
      close: () => raw.end({ timeout: 1 }),
    };
  };

const prisma =
  (provider: Parameters<typeof newPrismaClient>[0], dialect: sql.SqlDriver['dialect']): Connect =>
  async (url, store) => {
    const raw = newPrismaClient(provider, url);
    return {
      store: new sql.SqlStore(sql.prismaDriver(raw, dialect), store),
      raw,
      ping: () => raw.$queryRaw`SELECT 1`,
      close: () => raw.$disconnect(),
    };
  };

const onMongo = (db: any, store: object | undefined, close: () => Promise<void>): PlainConnection => ({
  store: new MongoStore(db, store),
  raw: db,
  ping: () => db.command({ ping: 1 }),
  close,
});

export const PLAIN_CLIENTS = {
  async pg(url, store, options) {
    const { Pool } = await import('pg');
    const raw = new Pool({ connectionString: url, ...options });
    const ping = () => raw.query('SELECT 1');
    return { store: new sql.SqlStore(sql.pgDriver(raw), store), raw, ping, close: () => raw.end() };
  },
  async mysql2(uri, store, options) {
    const { createPool } = await import('mysql2/promise');
    const raw = createPool({ uri, ...options });
    const ping = () => raw.query('SELECT 1');
    return { store: new sql.SqlStore(sql.mysql2Driver(raw), store), raw, ping, close: () => raw.end() };
  },
  postgresJs: postgresJs(async () => (await import('postgres')).default),
  postgresJs3: postgresJs(() => requireOrm('postgres3')),
  prismaPostgres: prisma('postgresql', 'postgres'),
  prismaMariadb: prisma('mysql', 'mariadb'),
  prismaSqlite: prisma('sqlite', 'sqlite'),
  async mongodb(url, store, options) {
    const { MongoClient } = await import('mongodb');
    const client = new MongoClient(url, { ...UNDER_JEST, ...options });
    return onMongo(client.db(), store, () => client.close());
  },
  async mongoose(url, store, options) {
    const connection = await requireOrm('mongoose')
      .createConnection(url, { ...UNDER_JEST, ...options })
      .asPromise();
    return onMongo(connection.db, store, () => connection.close());
  },
} satisfies Record<string, Connect>;

export type PlainTarget = keyof typeof PLAIN_CLIENTS;
