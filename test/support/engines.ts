import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describeWith, type ServerName } from './servers/index.js';
import { describeWithBetterSqlite3, isRedis, openDataSource, type SqlTarget, type Target } from './stores.js';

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

/** Each way in which the package can use each server. */
const WAYS: Record<ServerName, Way[]> = {
  postgres: withGeneric('postgres'),
  pgbouncer: [{ target: 'pgbouncer' }],
  mariadb: withGeneric('mariadb'),
  mysql: [{ target: 'mysql' }],
  h2: [{ target: 'h2' }],
  mssql: [{ target: 'mssql' }],
  oracle: [{ target: 'oracle' }],
  redis: [{ target: 'ioredis' }, { target: 'redis' }],
  valkey: [{ target: 'ioredis' }, { target: 'redis' }],
  redisCluster: [{ target: 'ioredisCluster' }, { target: 'redisCluster' }],
};

/** A table or key prefix that nobody has used. */
export function freshPlace({ target, dialect }: Way, url: string): Place {
  const name = `test_${randomBytes(6).toString('hex')}`;
  return { target, url, store: isRedis(target) ? { keyPrefix: `${name}:` } : { tableName: name, dialect } };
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

/** A describe block for every engine, client and dialect that processes can share. */
export function describeSharedEngines(body: (place: () => Place, target: Target) => void): void {
  for (const [name, ways] of Object.entries(WAYS) as [ServerName, Way[]][]) {
    const suite: Parameters<typeof describeWith>[2] = (server) => {
      for (const way of ways) {
        const { target, dialect } = way;
        describe(isRedis(target) ? `${target} client` : `${dialect ?? 'detected'} dialect`, () => {
          const used: Place[] = [];
          body(() => used[used.push(freshPlace(way, server().url)) - 1], target);
          if (!isRedis(target)) afterAll(() => dropTables(target, server().url, used));
        });
      }
    };
    describeWith(name, name, suite, { acceptsUrl: true });
  }

  describeWithBetterSqlite3('one SQLite file', () => {
    let directory: string;
    beforeAll(() => void (directory = mkdtempSync(join(tmpdir(), 'rate-limits-sqlite-'))));
    body(() => freshPlace({ target: 'better-sqlite3' }, join(directory, 'shared.db')), 'better-sqlite3');
    afterAll(() => rmSync(directory, { recursive: true }));
  });
}
