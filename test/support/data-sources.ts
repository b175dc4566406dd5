import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DataSource, type DataSourceOptions } from 'typeorm';
import { describeNeeding } from './left-out.js';

export type SqlTarget =
  'postgres' | 'pgbouncer' | 'mariadb' | 'mysql' | 'h2' | 'mssql' | 'oracle' | 'better-sqlite3' | 'sqljs';

const BETTER_SQLITE3 = join(__dirname, '../native/node_modules/better-sqlite3');

export const hasBetterSqlite3 = existsSync(BETTER_SQLITE3);

/** A describe block that needs better-sqlite3, which `npm ci --prefix test/native` installs. */
export function describeWithBetterSqlite3(title: string, body: () => void): void {
  describeNeeding('better-sqlite3', () => hasBetterSqlite3, title, body);
}

function optionsFor(target: SqlTarget, url: string | undefined): DataSourceOptions {
  switch (target) {
    case 'sqljs':
      return { type: 'sqljs' };
    case 'better-sqlite3':
      // eslint-disable-next-line @typescript-eslint/no-require-imports
      return { type: target, database: url ?? ':memory:', driver: require(BETTER_SQLITE3) };
    case 'pgbouncer':
    case 'h2':
      return { type: 'postgres', url };
    case 'mssql':
      return { type: target, url, options: { trustServerCertificate: true } };
    case 'oracle':
      // TypeORM does not take the service from the URL.
      return { type: target, url, serviceName: new URL(url!).pathname.slice(1) };
    default:
      return { type: target, url };
  }
}

/** An initialized DataSource. For better-sqlite3, `url` is a file's path; without one it is in memory. */
export function openDataSource(target: SqlTarget, url?: string, options: object = {}): Promise<DataSource> {
  const dataSource = new DataSource({ ...optionsFor(target, url), ...options } as DataSourceOptions);
  // TypeORM would ask for the schema in a way that H2 does not understand.
  if (target === 'h2') Object.assign(dataSource.driver, { searchSchema: 'public' });
  return dataSource.initialize();
}
