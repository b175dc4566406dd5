import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describeWithOrms } from './orms.js';
import { describeWith } from './servers/index.js';
import { mongodb, mongodbReplicaSet, oldestMongodb } from './servers/mongodb.js';
import { oldestMysql } from './servers/mysql.js';
import { oldestPostgres } from './servers/postgres.js';
import { oldestRedis } from './servers/redis.js';
import { nameOf, type ServerKind } from './servers/start.js';
import {
  connect,
  describeWithBetterSqlite3,
  isMongo,
  isRedis,
  isTypeOrm,
  openDataSource,
  type SqlTarget,
  type Target,
} from './stores.js';

/** All that a process needs to reach one set of budgets. */
export interface Place {
  target: Target;
  url: string;
  store: object;
}

interface Way {
  target: Target;
  dialect?: string;
}

const withGeneric = (target: SqlTarget): Way[] => [{ target }, { target, dialect: 'generic' }];
const through = (...targets: Target[]): Way[] => targets.map((target) => ({ target }));

/** Each way in which the package can use each server. */
const WAYS: [ServerKind, Way[]][] = [
  ['postgres', [...withGeneric('postgres'), ...through('pg', 'postgresJs', 'postgresJs3', 'prismaPostgres')]],
  ['pgbouncer', through('pgbouncer', 'pg', 'postgresJs')],
  ['mariadb', [...withGeneric('mariadb'), ...through('mysql2', 'prismaMariadb')]],
  ['mysql', through('mysql', 'mysql2')],
  ['h2', through('h2')],
  ['mssql', through('mssql')],
  ['oracle', through('oracle')],
  ['redis', through('ioredis', 'redis')],
  ['valkey', through('ioredis', 'redis')],
  ['redisCluster', through('ioredisCluster', 'redisCluster')],
  [mongodb, through('mongodb')],
  [mongodbReplicaSet, through('mongoose')],
  [oldestPostgres, through('postgres')],
  [oldestMysql, through('mysql')],
  [oldestRedis, through('ioredis')],
  [oldestMongodb, through('mongodb')],
];

/** A table, collection or key prefix that nobody has used. */
export function freshPlace({ target, dialect }: Way, url: string): Place {
  const name = `test_${randomBytes(6).toString('hex')}`;
  if (isMongo(target)) return { target, url, store: { collectionName: name } };
  return { target, url, store: isRedis(target) ? { keyPrefix: `${name}:` } : { tableName: name, dialect } };
}

/** A describe block that is left out if this client is one of test/orms, and those are not installed. */
export function describeClient(target: Target, title: string, body: () => void): void {
  (/^(prisma|mongoose|postgresJs3)/.test(target) ? describeWithOrms : describe)(title, body);
}

/** A server from the environment is somebody's own. Redis keys expire, but tables must be dropped. */
async function dropTables(target: SqlTarget, url: string, places: Place[]) {
  const dataSource = await openDataSource(target, url);
  try {
    for (const { store } of places) {
      const table = dataSource.driver.escape((store as { tableName: string }).tableName);
      await dataSource.query(`DROP TABLE ${table}`).catch(() => {}); // A test need not have created it.
    }
  } finally {
    await dataSource.destroy();
  }
}

async function dropCollections(url: string, places: Place[]) {
  const { raw: db, close } = await connect('mongodb', url);
  const drops = places.map(({ store }) => db.dropCollection((store as any).collectionName));
  await Promise.allSettled(drops).finally(close);
}

/** A describe block for every engine, client and dialect that processes can share. */
export function describeSharedEngines(body: (place: () => Place, target: Target) => void): void {
  for (const [kind, ways] of WAYS) {
    const suite: Parameters<typeof describeWith>[2] = (server) => {
      const used: Place[] = [];
      for (const way of ways) {
        const { target, dialect = 'detected' } = way;
        describeClient(target, isTypeOrm(target) ? `${dialect} dialect` : `${target} client`, () =>
          body(() => used[used.push(freshPlace(way, server().url)) - 1], target),
        );
      }
      const [{ target }] = ways;
      if (isTypeOrm(target)) afterAll(() => dropTables(target, server().url, used));
      if (isMongo(target)) afterAll(() => dropCollections(server().url, used));
    };
    describeWith(kind, nameOf(kind), suite, { acceptsUrl: true });
  }

  describeWithBetterSqlite3('one SQLite file', () => {
    let directory: string;
    beforeAll(() => void (directory = mkdtempSync(join(tmpdir(), 'rate-limits-sqlite-'))));
    for (const target of ['better-sqlite3', 'prismaSqlite'] as const) {
      describeClient(target, `${target} client`, () =>
        body(() => freshPlace({ target }, join(directory, 'shared.db')), target),
      );
    }
    afterAll(() => rmSync(directory, { recursive: true }));
  });
}
