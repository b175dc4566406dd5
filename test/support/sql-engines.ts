import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { RateLimitModuleOptions } from 'nestjs-rate-limits';
import { TypeOrmStore, type TypeOrmStoreOptions } from 'nestjs-rate-limits/typeorm';
import type { DataSource, QueryRunner } from 'typeorm';
import type { Charge, CommandKind, StoreContext } from '../../src/core/store.js';
import { parseRow, type Row } from '../../src/stores/sql/row.js';
import type { Table } from '../../src/stores/sql/table.js';
import { startService } from './app.js';
import { describeWithBetterSqlite3, openDataSource, type SqlTarget } from './data-sources.js';
import { type Relay, startRelay } from './relay.js';
import { describeWith } from './servers/index.js';

export const START_MS = Date.UTC(2030, 0, 1);

/** A token bucket of 5 a minute, but for `fields`. */
export function chargeOf(fields: Partial<Charge> = {}): Charge {
  const { strategy = 'tokenBucket' } = fields;
  const rule = { strategy, limit: 5, windowMs: 60_000 };
  return {
    ...rule,
    scope: strategy,
    client: 'a',
    cost: 1,
    blockMs: 0,
    shadow: false,
    lapsesAtMs: 0,
    ...fields,
  };
}

export function commandOf(kind: CommandKind, charges: Charge[], nowMs = START_MS) {
  return { kind, charges, nowMs, abandoned: false };
}

/** One test's corner of a database: every table that it makes starts with `prefix`, and is dropped after it. */
export class SqlEngine {
  prefix = '';
  private opened: DataSource[] = [];
  private stores: TypeOrmStore[] = [];
  private relays: Relay[] = [];
  private holders: QueryRunner[] = [];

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

  /** A DataSource whose connections pass through a relay. */
  async openRelayed(options: object = {}, latencyMs = 0) {
    const relay = await startRelay(this.url()!, { latencyMs });
    this.relays.push(relay);
    return { relay, dataSource: await this.open({ url: relay.url, ...options }) };
  }

  /** A transaction of another connection's, which has run `statement` and ends when told to. */
  async hold(statement: string, options: object = {}) {
    const runner = (await this.open(options)).createQueryRunner();
    this.holders.push(runner);
    await runner.startTransaction();
    await runner.query(statement);
    return { release: () => runner.rollbackTransaction(), commit: () => runner.commitTransaction() };
  }

  /** A store with no limiter above it. */
  async openStore(
    dataSource: DataSource,
    options: TypeOrmStoreOptions = {},
    context: Partial<StoreContext> = {},
  ) {
    const store = new TypeOrmStore(dataSource, { dialect: this.dialect, ...options });
    this.stores.push(store);
    await store.open({ clock: () => START_MS, timeoutMs: 30_000, warn() {}, ...context });
    return store;
  }

  /** The module on a store, and the means to look at its table. */
  async start(options: RateLimitModuleOptions = {}, store: TypeOrmStoreOptions = {}, given?: DataSource) {
    const dataSource = given ?? (await this.open());
    const storage = new TypeOrmStore(dataSource, { dialect: this.dialect, ...store });
    const started = await startService({ storage, storeTimeoutMs: 30_000, logRefusals: false, ...options });
    return { ...started, storage, dataSource, table: tableOf(dataSource, store.tableName ?? this.table) };
  }

  private async cleanUp(): Promise<void> {
    for (const runner of this.holders.splice(0)) {
      if (runner.isTransactionActive) await runner.rollbackTransaction();
      await runner.release();
    }
    for (const store of this.stores.splice(0)) await store.close();
    const [first] = this.opened;
    for (const name of ['rate_limits', 'migrations', 'Other-Name']) {
      // A test need not have made it.
      await first?.query(`DROP TABLE ${first.driver.escape(this.prefix + name)}`).catch(() => {});
    }
    for (const dataSource of this.opened.splice(0)) await dataSource.destroy();
    for (const relay of this.relays.splice(0)) await relay.close();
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
