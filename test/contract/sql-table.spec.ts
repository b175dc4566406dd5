import { CreateRateLimitsTable, RateLimitEntity } from 'nestjs-rate-limits/typeorm';
import { DataSource } from 'typeorm';
import { startService } from '../support/app.js';
import { describeSqlEngines, type SqlEngine, tableOf } from '../support/sql-engines.js';

const LIMIT = { maxRequests: 5 };
const FIRST = { allowed: true, remaining: 4, degraded: false };

/** What `synchronize` or `migration:generate` would change. */
async function driftOf(dataSource: DataSource) {
  const { upQueries } = await dataSource.driver.createSchemaBuilder().log();
  return upQueries.map(({ query }) => query);
}

function createsItsTable(engine: SqlEngine): void {
  it('creates the table on first use, and finds it the next time', async () => {
    const { service, dataSource, table, logs } = await engine.start(LIMIT);
    expect(await service.consume('a')).toMatchObject(FIRST);
    expect(await table.rows()).toHaveLength(1);

    const next = await engine.start(LIMIT, { createTable: false }, dataSource);
    expect(await next.service.consume('a')).toMatchObject({ remaining: 3, degraded: false });
    expect([...logs, ...next.logs]).toEqual([]);
  });

  it('creates it once for stores that start together', async () => {
    const dataSource = await engine.open();
    const nodes = await Promise.all([1, 2, 3, 4].map(() => engine.start(LIMIT, {}, dataSource)));
    const decisions = await Promise.all(nodes.map(({ service }) => service.consume('a')));

    expect(decisions.map(({ remaining }) => remaining).sort()).toEqual([1, 2, 3, 4]);
    expect(nodes.flatMap(({ logs }) => logs)).toEqual([]);
  });

  it("serves storage: 'database' from the app's default DataSource", async () => {
    const dataSource = await engine.open();
    const { service } = await startService(
      { ...LIMIT, storage: 'database', storeTimeoutMs: 30_000 },
      { providers: [{ provide: DataSource, useFactory: async () => dataSource }] },
    );

    expect(await service.consume('a')).toMatchObject(FIRST);
    expect(await tableOf(dataSource, engine.table).rows()).toMatchObject([{ spent: 1 }]);
  });

  it('names the migration when the table is missing and createTable is false', async () => {
    await expect(engine.start(LIMIT, { createTable: false })).rejects.toThrow(
      `The table ${engine.table} does not exist, and createTable is false in new TypeOrmStore(). Run the CreateRateLimitsTable migration`,
    );
  });

  it('refuses a table of that name which is something else', async () => {
    const dataSource = await engine.open();
    const [table, ...columns] = [engine.table, 'store_key', 'spent'].map(dataSource.driver.escape);
    await dataSource.query(`CREATE TABLE ${table} (${columns.map((name) => `${name} int`)})`);

    await expect(engine.start(LIMIT, {}, dataSource)).rejects.toThrow(
      'is not a rate limit table: it lacks format_version, until_ms, state, purge_at_ms. Give',
    );
  });

  it('keeps budgets apart under another tableName', async () => {
    const first = await engine.start(LIMIT);
    const other = await engine.start(LIMIT, { tableName: `${engine.prefix}Other-Name` }, first.dataSource);

    expect(await first.service.consume('a')).toMatchObject(FIRST);
    expect(await other.service.consume('a')).toMatchObject(FIRST);
    expect(await other.table.rows()).toHaveLength(1);
  });
}

function agreesWithTypeOrm(engine: SqlEngine): void {
  const open = () => engine.open({ entities: [RateLimitEntity], migrations: [CreateRateLimitsTable] });

  it('migrates up to the table of the entity, and down to nothing', async () => {
    const dataSource = await open();
    const missing = await driftOf(dataSource);
    expect(missing.join()).toContain('CREATE TABLE');

    await dataSource.runMigrations();
    expect(await driftOf(dataSource)).toEqual([]);
    const { service } = await engine.start(LIMIT, { createTable: false }, dataSource);
    expect(await service.consume('a')).toMatchObject(FIRST);

    await dataSource.undoLastMigration();
    expect(await driftOf(dataSource)).toEqual(missing);
  });

  it('creates the table of the entity, which the migration and synchronize then keep', async () => {
    const { service, dataSource } = await engine.start(LIMIT, {}, await open());
    await service.consume('a');
    expect(await driftOf(dataSource)).toEqual([]);

    await dataSource.runMigrations();
    await dataSource.synchronize();
    expect(await service.consume('a')).toMatchObject({ remaining: 3, degraded: false });
  });

  it('works on the table that synchronize made, and the entity reads its rows', async () => {
    const dataSource = await open();
    await dataSource.synchronize();
    const { service, table } = await engine.start(LIMIT, { createTable: false }, dataSource);
    await service.consume('a');
    await service.consume('a', { strategy: 'slidingWindow' });

    const rows = await dataSource.getRepository(RateLimitEntity).find({ order: { store_key: 'ASC' } });
    expect(rows).toHaveLength(2);
    expect(rows).toEqual(await table.rows());
  });

  it('migrates a table of another name up and down', async () => {
    const dataSource = await engine.open();
    const store = { tableName: `${engine.prefix}Other-Name`, createTable: false };
    const migration = Object.assign(new CreateRateLimitsTable(), { tableName: store.tableName });
    const runner = dataSource.createQueryRunner();

    await migration.up(runner);
    const { service } = await engine.start(LIMIT, store, dataSource);
    expect(await service.consume('a')).toMatchObject(FIRST);

    await migration.down(runner);
    expect(await runner.hasTable(store.tableName)).toBe(false);
    await runner.release();
  });
}

describeSqlEngines((engine) => {
  createsItsTable(engine);
  // TypeORM has no H2 driver, and its postgres one cannot read H2's catalogue.
  if (engine.target !== 'h2') agreesWithTypeOrm(engine);
});
