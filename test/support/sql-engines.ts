import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { RateLimitModuleOptions } from 'nestjs-rate-limits';
import { TypeOrmStore, type TypeOrmStoreOptions } from 'nestjs-rate-limits/typeorm';
import type { DataSource } from 'typeorm';
import { parseRow, type Row } from '../../src/stores/sql/row.js';
import type { Table } from '../../src/stores/sql/table.js';
import { startService } from './app.js';
import { describeWithBetterSqlite3, openDataSource, type SqlTarget } from './data-sources.js';
import { describeWith } from './servers/index.js';

/** One test's corner of a database: every table that it makes starts with `prefix`, and is dropped after it. */
export class SqlEngine {
  prefix = '';
  private opened: DataSource[] = [];

  constructor(
    readonly target: SqlTarget,
    readonly url: () => string | undefined,
    readonly dialect?: TypeOrmStoreOptions['dialect'],
  ) {
    beforeEach(() => void (this.prefix = `t${randomBytes(4).toString('hex')}_`));
    afterEach(() => this.cleanUp());
  }

  /** Where the store, the entity and the migration put their table by default. */
  get table(): string {
    return `${this.prefix}rate_limits`;
  }

  async open(options: object = {}): Promise<DataSource> {
    const names = { entityPrefix: this.prefix, migrationsTableName: `${this.prefix}migrations` };
    const dataSource = await openDataSource(this.target, this.url(), { ...names, ...options });
    this.opened.push(dataSource);
    return dataSource;
  }

  /** The module on a store, and the means to look at its table. */
  async start(options: RateLimitModuleOptions = {}, store: TypeOrmStoreOptions = {}, given?: DataSource) {
    const dataSource = given ?? (await this.open());
    const storage = new TypeOrmStore(dataSource, { dialect: this.dialect, ...store });
    const started = await startService({ storage, storeTimeoutMs: 30_000, logRefusals: false, ...options });
    return { ...started, storage, dataSource, table: tableOf(dataSource, store.tableName ?? this.table) };
  }

  private async cleanUp(): Promise<void> {
    const [first] = this.opened;
    for (const name of ['rate_limits', 'migrations', 'Other-Name']) {
      // A test need not have made it.
      await first?.query(`DROP TABLE ${first.driver.escape(this.prefix + name)}`).catch(() => {});
    }
    for (const dataSource of this.opened.splice(0)) await dataSource.destroy();
  }
}

/** For a test that takes a step of the purge itself, rather than wait for the timer. */
export const internalsOf = (store: object) => store as { ready: { table: Table }; purge(): Promise<boolean> };

/** Reads and writes a table behind the store's back. */
export function tableOf(dataSource: DataSource, name: string) {
  const { driver } = dataSource;
  const table = name.split('.').map(driver.escape).join('.');
  const columnsOf = (row: object) => Object.keys(row).map(driver.escape);
  const mark = (_: unknown, index: number) => driver.createParameter(`p${index}`, index);
  return {
    async rows(): Promise<Row[]> {
      return (await dataSource.query(`SELECT * FROM ${table} ORDER BY 1`)).map(parseRow);
    },
    async insert(row: object): Promise<void> {
      const values = Object.values(row);
      await dataSource.query(`INSERT INTO ${table} (${columnsOf(row)}) VALUES (${values.map(mark)})`, values);
    },
    /** Changes every row. */
    async update(values: object): Promise<void> {
      const assignments = columnsOf(values).map((column, index) => `${column} = ${mark(column, index)}`);
      await dataSource.query(`UPDATE ${table} SET ${assignments}`, Object.values(values));
    },
  };
}

/** A describe block for better-sqlite3, on a file, and one for sql.js. */
export function describeSqliteEngines(body: (engine: SqlEngine) => void): void {
  describeWithBetterSqlite3('better-sqlite3', () => {
    let directory: string;
    beforeAll(() => void (directory = mkdtempSync(join(tmpdir(), 'rate-limits-sqlite-'))));
    body(new SqlEngine('better-sqlite3', () => join(directory, 'app.db')));
    afterAll(() => rmSync(directory, { recursive: true }));
  });
  describe('sql.js', () => body(new SqlEngine('sqljs', () => undefined)));
}

/** A describe block for every SQL engine, and for the generic dialect forced on two of them. */
export function describeSqlEngines(body: (engine: SqlEngine) => void): void {
  for (const name of ['postgres', 'pgbouncer', 'mariadb', 'mysql', 'h2', 'mssql', 'oracle'] as const) {
    const dialects =
      name === 'postgres' || name === 'mariadb' ? [undefined, 'generic' as const] : [undefined];
    const suite: Parameters<typeof describeWith>[2] = (server) => {
      for (const dialect of dialects) {
        describe(`${dialect ?? 'detected'} dialect`, () =>
          body(new SqlEngine(name, () => server().url, dialect)));
      }
    };
    describeWith(name, name, suite, { acceptsUrl: true });
  }
  describeSqliteEngines(body);
}

/** A describe block each for PostgreSQL, MariaDB and MySQL, in their own dialects. */
export function describeServerEngines(body: (engine: SqlEngine) => void): void {
  for (const name of ['postgres', 'mariadb', 'mysql'] as const)
    describeWith(name, name, (server) => body(new SqlEngine(name, () => server().url)), { acceptsUrl: true });
}
