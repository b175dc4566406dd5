import { RateLimitEntity, type TypeOrmStoreOptions } from 'nestjs-rate-limits/typeorm';
import { AbstractLogger, type DataSource } from 'typeorm';
import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { openDataApi } from '../support/data-api.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { chargeOf, commandOf, SqlEngine, START_MS, tableOf } from '../support/sql-engines.js';

/** Every call that a DataSource makes to its server. */
class Calls extends AbstractLogger {
  readonly sent: string[] = [];
  readonly failed: string[] = [];
  override logQuery = (query: string) => void this.sent.push(query);
  override logQueryError = (_: unknown, query: string) => void this.failed.push(query);
  protected writeLog() {}
}

const countTo = (length: number) => Array.from({ length }, (_, index) => index);

/** Three stores on one pool, each with transactions of its own. */
function startNodes(engine: SqlEngine, dataSource: DataSource, store: TypeOrmStoreOptions = {}) {
  return Promise.all(countTo(3).map(() => engine.start({ maxRequests: 12 }, store, dataSource)));
}

/** Each tries to take all of the same budgets. */
async function expectExactRace(nodes: Awaited<ReturnType<typeof startNodes>>) {
  for (const strategy of STRATEGY_NAMES) {
    const left: number[] = [];
    const takeAll = async ({ service }: (typeof nodes)[number]) => {
      for (let attempt = 0; attempt < 12; attempt++) {
        const { allowed, remaining } = await service.consume('a', { strategy });
        if (allowed) left.push(remaining);
      }
    };
    await Promise.all(nodes.map(takeAll));
    expect(nodes.flatMap(({ logs }) => logs)).toEqual([]);
    expect(left.sort((a, b) => a - b)).toEqual(countTo(12));
  }
}

function worksOnEitherFamily(engine: SqlEngine): void {
  it('uses the master for everything under replication', async () => {
    const replica = `${engine.prefix}replica`;
    await (await engine.open()).query(`CREATE DATABASE ${replica}`);
    const slaves = [{ url: new URL(replica, engine.url()).href }];
    const replication = { master: { url: engine.url() }, slaves, defaultMode: 'slave' };
    const dataSource = await engine.open({ url: undefined, replication });
    const { service } = await engine.start({ maxRequests: 5 }, {}, dataSource);

    await service.consume('a');
    expect(await service.peek('a')).toMatchObject({ remaining: 4, degraded: false });
    const reader = dataSource.createQueryRunner('slave');
    await expect(reader.query(`SELECT 1 FROM ${engine.table}`)).rejects.toThrow('exist');
    await reader.release();
  });

  it('never repeats a commit whose answer was lost', async () => {
    const { relay, dataSource } = await engine.openRelayed();
    const { service } = await engine.start({ strategy: 'tokenBucket' }, {}, dataSource);
    const table = tableOf(await engine.open(), engine.table);
    await service.consume('a');

    relay.losesReplies = true;
    const lost = service.consume('a');
    await eventually(async () => expect(await table.rows()).toMatchObject([{ spent: 2 }]));
    relay.losesReplies = false;
    relay.cut();

    expect(await lost).toMatchObject({ degraded: true });
    expect(await table.rows()).toContainEqual(
      expect.objectContaining({ spent: 2, until_ms: Date.UTC(2030, 0, 1, 0, 1) }),
    );
  });

  it("is exact through TypeORM's Aurora driver", async () => {
    const dataSource = await openDataApi(await engine.open(), { entityPrefix: engine.prefix });
    await expectExactRace(await startNodes(engine, dataSource));
  });

  it("fits the largest batch, and a long log, in statements of the Data API's length", async () => {
    const store = await engine.openStore(
      await openDataApi(await engine.open(), { entityPrefix: engine.prefix }),
    );
    const consume = (charges, nowMs?) => store.execute(commandOf('consume', charges, nowMs));
    const sixteenLimits = (client: number) =>
      countTo(16).map((limit) => chargeOf({ strategy: 'slidingWindow', client: `${client}:${limit}` }));
    for (const { outcomes } of await Promise.all(
      countTo(200).map((client) => consume(sixteenLimits(client))),
    ))
      expect(outcomes).toMatchObject(countTo(16).map(() => ({ remaining: 4 })));

    const log = [chargeOf({ strategy: 'slidingWindow', limit: 1e9, cost: 100_000, windowMs: 3e10 })];
    const results = await Promise.all(countTo(5000).map((index) => consume(log, START_MS + index * 1e6)));
    expect(results.at(-1)).toMatchObject({ outcomes: [{ remaining: 5e8 }] });
  });
}

describeWith('mariadb', 'mariadb', (server) => {
  worksOnEitherFamily(new SqlEngine('mariadb', () => server().url));
});

describeWith('postgres', 'postgres', (server) => {
  const engine = new SqlEngine('postgres', () => server().url);
  worksOnEitherFamily(engine);

  async function newSchema() {
    const schema = `${engine.prefix}schema`;
    await (await engine.open()).query(`CREATE SCHEMA ${schema}`);
    return schema;
  }

  it("puts the table in the DataSource's schema, or the one in tableName", async () => {
    const schema = await newSchema();
    const dataSource = await engine.open({ schema, entities: [RateLimitEntity] });
    const implied = await engine.start({ maxRequests: 5 }, {}, dataSource);
    await implied.service.consume('a');
    expect((await dataSource.driver.createSchemaBuilder().log()).upQueries).toEqual([]);

    const named = await engine.start(
      { maxRequests: 5 },
      { tableName: `${schema}.${engine.table}`, createTable: false },
    );
    expect(await named.service.consume('a')).toMatchObject({ remaining: 3, degraded: false });
  });

  it('names the migration when it may not create the table, and recovers once that is there', async () => {
    const schema = await newSchema();
    const owner = await engine.open({ schema });
    await owner.query(`CREATE ROLE ${schema}; GRANT USAGE ON SCHEMA ${schema} TO ${schema};
      ALTER DEFAULT PRIVILEGES IN SCHEMA ${schema} GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO ${schema}`);
    const { service, logs } = await engine.start(
      {},
      {},
      await engine.open({ schema, extra: { options: `-c role=${schema}` } }),
    );
    expect(logs).toEqual([
      expect.stringMatching(/permission denied.*Run the CreateRateLimitsTable migration/),
    ]);

    await engine.start({}, {}, owner);
    await eventually(async () => expect(await service.consume('a')).toMatchObject({ degraded: false }));
  });

  it('leaves no setting or transaction on its connection', async () => {
    const dataSource = await engine.open({ poolSize: 1 });
    const look = () =>
      dataSource.query('SELECT name, setting, now() = statement_timestamp() AS idle FROM pg_settings');
    const before = await look();
    const { service } = await engine.start({ strategy: 'slidingWindow' }, {}, dataSource);

    expect(await service.consume('a')).toMatchObject({ degraded: false });
    expect(await look()).toEqual(before);
  });

  it.each([
    [3, false],
    [1_000_000, true],
  ])('retries deadlocks a bounded number of times: after %d, degraded is %s', async (deadlocks, degraded) => {
    const schema = await newSchema();
    const { service, dataSource } = await engine.start({ maxRequests: 5 });
    await dataSource.query(`CREATE SEQUENCE ${schema}.tries;
      CREATE FUNCTION ${schema}.lose() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('${schema}.tries') <= ${deadlocks} THEN RAISE deadlock_detected; END IF;
        RETURN NULL;
      END $$;
      CREATE TRIGGER lose BEFORE INSERT ON ${engine.table} EXECUTE FUNCTION ${schema}.lose()`);

    expect(await service.consume('a')).toMatchObject({ remaining: 4, degraded });
  });

  it("is exact with CockroachDB's statements, on a server that gives that name", async () => {
    const schema = await newSchema();
    const logger = new Calls();
    const dataSource = await engine.open({
      logger,
      extra: { options: `-c search_path=${schema},pg_catalog` },
    });
    await dataSource.query(
      "CREATE FUNCTION version() RETURNS text LANGUAGE sql AS $$ SELECT 'CockroachDB CCL v24.3' $$",
    );

    await expectExactRace(await startNodes(engine, dataSource));
    expect(logger.sent).toContainEqual(expect.stringContaining('BEGIN ISOLATION LEVEL SERIALIZABLE'));
  });
});

describeWith('h2', "H2's compatibility modes", (server) => {
  const engine = new SqlEngine('h2', () => server().url);

  /** Switches last: set-up needs PostgreSQL mode, and each new connection would bring that mode back. */
  async function startIn(mode: string, dialect: TypeOrmStoreOptions['dialect'], logger = new Calls()) {
    const dataSource = await engine.open({ logger, poolSize: 4, extra: { idleTimeoutMillis: 0 } });
    const nodes = await startNodes(engine, dataSource, { dialect });
    await Promise.all(countTo(4).map(() => dataSource.query('SELECT 1')));
    await dataSource.query(`SET MODE ${mode}`);
    logger.failed.length = logger.sent.length = 0;
    return nodes;
  }

  it.each([
    ['mssql', 'MSSQLServer', 'WITH (UPDLOCK, ROWLOCK)'],
    ['oracle', 'Oracle', 'FOR UPDATE'],
  ] as const)('%s starts again when another node inserts its row first', async (dialect, mode, lock) => {
    const logger = new Calls();
    const [{ service, table, dataSource, logs }] = await startIn(mode, dialect, logger);
    await service.consume('a');
    const [row] = await table.rows();
    await dataSource.query(`DELETE FROM ${engine.table}`);
    dataSource.subscribers.push({
      async beforeQuery({ query }) {
        if (!query.startsWith('INSERT')) return;
        dataSource.subscribers.pop();
        await table.insert(row);
      },
    });

    expect(await service.consume('a')).toMatchObject({ remaining: 10 });
    expect(logs).toEqual([]);
    expect(logger.failed).toEqual([expect.stringMatching(/^INSERT/)]);
    expect(logger.sent.slice(logger.sent.indexOf('ROLLBACK')).slice(0, 3)).toEqual([
      'ROLLBACK',
      'BEGIN',
      expect.stringContaining(lock),
    ]);
  });

  // H2 accepts SQL Server's lock hints but ignores them, so only Oracle's can be raced.
  it("is exact with Oracle's locks", async () => {
    await expectExactRace(await startIn('Oracle', 'oracle'));
  });
});
