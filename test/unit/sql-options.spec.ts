import { TypeOrmStore } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';
import { dialectOfDriver, dialectOfVersion, overrideDialect } from '../../src/stores/sql/dialects/detect.js';
import { generic } from '../../src/stores/sql/dialects/generic.js';
import { h2 } from '../../src/stores/sql/dialects/h2.js';
import { mssql } from '../../src/stores/sql/dialects/mssql.js';
import { mysql } from '../../src/stores/sql/dialects/mysql.js';
import { oracle } from '../../src/stores/sql/dialects/oracle.js';
import { cockroach, postgres } from '../../src/stores/sql/dialects/postgres.js';
import { sqlite } from '../../src/stores/sql/dialects/sqlite.js';
import { startService } from '../support/app.js';
import { eventually } from '../support/eventually.js';

/** Never initialized, so it connects to nothing. */
const dataSourceOf = (type: string) => new DataSource({ type, driver: { version: '' } } as never);

describe('new TypeOrmStore()', () => {
  it.each([
    [
      { tableName: 'limits; DROP TABLE users' },
      "Invalid tableName: 'limits; DROP TABLE users' in new TypeOrmStore(). Use name or schema.name",
    ],
    [{ tableName: '' }, "Invalid tableName: ''"],
    [{ tableName: 'x'.repeat(64) }, 'up to 63 letters'],
    [{ createTable: 'maybe' }, "Invalid createTable: 'maybe' in new TypeOrmStore(). Use true or false."],
    [
      { dialect: 'postgresql' },
      "Invalid dialect: 'postgresql' in new TypeOrmStore(). Use one of 'postgres', 'mysql'",
    ],
    [{ dialect: 'mysql' }, 'It cannot work on a postgres DataSource. Leave it out.'],
    [{ dialect: 'sqlite' }, 'It cannot work on a postgres DataSource.'],
    [
      { table: 'limits' },
      'Unknown option table in new TypeOrmStore(). The options are tableName, createTable, dialect, durable.',
    ],
    ['limits', "Invalid options: 'limits' in new TypeOrmStore(). Use an object."],
  ])('refuses %j', (options, message) => {
    expect(() => new TypeOrmStore(dataSourceOf('postgres'), options as never)).toThrow(message);
  });

  it('refuses what is no SQL DataSource, without showing a password', () => {
    for (const given of ['postgres://app:hunter2@db/app', { password: 'hunter2' }, undefined]) {
      expect(() => new TypeOrmStore(given as never)).toThrow(
        /^Invalid dataSource: \S{1,9} in .* Pass a TypeORM DataSource/,
      );
    }
    expect(() => new TypeOrmStore(dataSourceOf('mongodb'))).toThrow("Invalid DataSource type: 'mongodb'");
  });

  it('takes values from the environment', async () => {
    const dataSource = await new DataSource({ type: 'sqljs' }).initialize();
    const storage = new TypeOrmStore(dataSource, { createTable: 'false' as never, tableName: undefined });
    await expect(startService({ storage })).rejects.toThrow('The table rate_limits does not exist');
  });

  it.each([
    [10_000, []],
    [10_001, [expect.stringContaining('resolutionSeconds')]],
  ])('warns of an exact log of %d only if that is slow', async (maxRequests, warnings) => {
    const storage = new TypeOrmStore(await new DataSource({ type: 'sqljs' }).initialize());
    const { logs } = await startService({ storage, strategy: 'slidingWindow', maxRequests });
    expect(logs).toEqual(warnings);
  });

  it('treats a DataSource that is initialized later as an outage that ends', async () => {
    const dataSource = new DataSource({ type: 'sqljs' });
    const { service, logs } = await startService({ storage: new TypeOrmStore(dataSource) });
    expect(logs).toEqual([expect.stringContaining('the DataSource is not initialized')]);

    await dataSource.initialize();
    await eventually(async () => expect(await service.consume('a')).toMatchObject({ degraded: false }));
  });
});

describe("storage: 'database'", () => {
  const Namesake = class DataSource {};

  it.each([
    ['no DataSource', () => [], 'The app has no default TypeORM DataSource. Import TypeOrmModule.forRoot()'],
    [
      'only a named one',
      () => [{ provide: 'auditDataSource', useValue: dataSourceOf('postgres') }],
      'no default',
    ],
    ['another class of that name', () => [Namesake], 'no default'],
    [
      'MongoDB',
      () => [{ provide: DataSource, useValue: dataSourceOf('mongodb') }],
      "mongodb, which is not SQL. Use MongoStore from 'nestjs-rate-limits/mongodb'",
    ],
  ])('fails start-up with %s', async (_, providers, fix) => {
    const starting = startService({ storage: 'database' }, { providers: providers() });
    await expect(starting).rejects.toThrow("Invalid storage: 'database' in RateLimitModule");
    await expect(starting).rejects.toThrow(fix);
  });
});

describe('detection', () => {
  it.each([
    ['postgres', postgres],
    ['cockroachdb', cockroach],
    ['mysql', mysql],
    ['mariadb', mysql],
    ['sqlite', sqlite],
    ['better-sqlite3', sqlite],
    ['sqljs', sqlite],
    ['capacitor', sqlite],
    ['mssql', mssql],
    ['oracle', oracle],
    ['sap', generic],
  ])('knows the %s driver', (type, dialect) => expect(dialectOfDriver(type)).toBe(dialect));

  it.each([
    ['aurora-postgres', postgres],
    ['aurora-mysql', mysql],
  ])('gives %s the statements of its engine', (type, { locking }) => {
    expect(dialectOfDriver(type)).toMatchObject({ locking, writeIfUnchanged: undefined });
  });

  it.each([
    ['PostgreSQL 16.4 on aarch64-unknown-linux-gnu', postgres],
    ['PostgreSQL 8.2.23 server protocol using H2 2.1.214 (2022-06-13)', h2],
    ['CockroachDB CCL v24.3.1 (x86_64-pc-linux-gnu)', cockroach],
  ])('knows %s behind the postgres driver', (version, dialect) =>
    expect(dialectOfVersion(version)).toBe(dialect),
  );

  it('lets the option choose the statements', () => {
    expect(overrideDialect(generic, 'oracle')).toBe(oracle);
    expect(overrideDialect(mysql, 'generic')).toMatchObject({
      locking: generic.locking,
      engine: { nowMs: mysql.engine.nowMs },
    });
    expect(overrideDialect(sqlite, 'generic')).toBe(sqlite);
  });
});
