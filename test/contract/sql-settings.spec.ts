// No setting of a server or a pool may make the store admit too much in silence.
import type { TypeOrmStore } from 'nestjs-rate-limits/typeorm';
import type { DataSource } from 'typeorm';
import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import {
  chargeOf,
  commandOf,
  describeServerEngines,
  internalsOf,
  SqlEngine,
  START_MS,
  tableOf,
} from '../support/sql-engines.js';

const POOL_SIZE = 3;
const LIMIT = 12;
const AWKWARD_TEXT = `it's \\' "quoted" ? $1 %s \\\\ /*! -- ;\\`;

const countTo = (length: number) => Array.from({ length }, (_, index) => index);

/** Runs a statement on each connection of a pool. */
async function onEachConnection(dataSource: DataSource, statement: string) {
  const runners = countTo(POOL_SIZE).map(() => dataSource.createQueryRunner());
  const results = await Promise.all(runners.map((runner) => runner.query(statement)));
  await Promise.all(runners.map((runner) => runner.release()));
  return results;
}

const openPool = (engine: SqlEngine, options = {}) =>
  engine.open({
    poolSize: POOL_SIZE,
    extra: engine.target === 'postgres' ? { idleTimeoutMillis: 0 } : {},
    ...options,
  });

/** Three stores race for the same budgets, keep a record and purge. Another connection must see all of it. */
async function expectExact(engine: SqlEngine, stores: TypeOrmStore[]) {
  const cases = [...STRATEGY_NAMES.map((strategy) => [strategy]), STRATEGY_NAMES];
  const witness = await engine.openStore(await engine.open());
  for (const [index, strategies] of cases.entries()) {
    const charges = strategies.map((strategy) => chargeOf({ strategy, client: String(index), limit: LIMIT }));
    const left: number[] = [];
    const takeAll = async (store: TypeOrmStore) => {
      for (let attempt = 0; attempt < LIMIT; attempt++) {
        const [{ fits, remaining }] = (await store.execute(commandOf('consume', charges))).outcomes;
        if (fits) left.push(remaining);
      }
    };
    await Promise.all(stores.map(takeAll));
    expect(left.sort((a, b) => a - b)).toEqual(countTo(LIMIT));
    const { outcomes } = await witness.execute(commandOf('peek', charges));
    expect(outcomes).toMatchObject(strategies.map(() => ({ remaining: 0 })));
  }

  for (const id of ['0', '1']) {
    await stores[0].records.put('overrides', {
      id: id.repeat(32),
      text: AWKWARD_TEXT,
      expiresAtMs: undefined,
    });
  }
  for (const { records } of [stores[1], witness])
    expect(await records.list('overrides')).toEqual([AWKWARD_TEXT, AWKWARD_TEXT]);

  await stores[0].execute(commandOf('consume', [chargeOf({ client: 'long ago' })], START_MS - 3_600_000));
  await internalsOf(stores[0]).purge();
  expect(await tableOf(await engine.open(), engine.table).rows()).toHaveLength(6 + 2);
}

const openStores = (engine: SqlEngine, dataSource: DataSource, options = {}) =>
  Promise.all(countTo(3).map(() => engine.openStore(dataSource, options)));

const POSTGRES_SETTINGS = [
  "default_transaction_isolation = 'serializable'",
  "default_transaction_isolation = 'repeatable read'",
  'standard_conforming_strings = off',
  'extra_float_digits = -10',
  "timezone = 'Pacific/Chatham'",
];
const MYSQL_SETTINGS = [
  'autocommit = 0',
  "completion_type = 'CHAIN'",
  "completion_type = 'RELEASE'",
  'sql_select_limit = 1',
  'sql_safe_updates = 1',
  "time_zone = '+12:45'",
  "sql_mode = ''",
  "sql_mode = 'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,NO_UNSIGNED_SUBTRACTION,HIGH_NOT_PRECEDENCE,PAD_CHAR_TO_FULL_LENGTH'",
  ...['READ UNCOMMITTED', 'READ COMMITTED', 'SERIALIZABLE'].map(
    (level) => `TRANSACTION ISOLATION LEVEL ${level}`,
  ),
];
const SETTINGS = {
  postgres: POSTGRES_SETTINGS,
  mysql: MYSQL_SETTINGS,
  mariadb: [
    ...MYSQL_SETTINGS,
    "sql_mode = 'ORACLE'",
    "sql_mode = 'MSSQL'",
    "sql_mode = 'EMPTY_STRING_IS_NULL,SIMULTANEOUS_ASSIGNMENT'",
    'innodb_snapshot_isolation = ON',
  ],
};

describeServerEngines((engine) => {
  it.each<string>(SETTINGS[engine.target])('is exact with %s', async (setting) => {
    await engine.openStore(await engine.open());
    const dataSource = await openPool(engine);
    await onEachConnection(dataSource, `SET SESSION ${setting}`);
    await expectExact(engine, await openStores(engine, dataSource));
  });

  it('works in a database whose name has a dot', async () => {
    const [admin, database] = [await engine.open(), `${engine.prefix}shop.example`];
    await admin.query(`CREATE DATABASE ${admin.driver.escape(database)}`);
    const dataSource = await engine.open({ url: new URL(database, engine.url()).href });

    for (const remaining of [4, 3]) {
      const { service, logs } = await engine.start({ maxRequests: 5 }, {}, dataSource);
      expect(await service.consume('a')).toMatchObject({ remaining, degraded: false });
      expect(logs).toEqual([]);
    }
  });

  it('leaves connections that have become read-only, as those to an old primary do', async () => {
    const dataSource = await openPool(engine);
    const { service } = await engine.start({ maxRequests: 5 }, {}, dataSource);
    await service.consume('a');
    const readOnly = engine.target === 'postgres' ? 'CHARACTERISTICS AS TRANSACTION' : 'TRANSACTION';
    await onEachConnection(dataSource, `SET SESSION ${readOnly} READ ONLY`);

    expect(await service.consume('a')).toMatchObject({ degraded: true });
    await eventually(
      async () => expect(await service.consume('b')).toMatchObject({ degraded: false }),
      15_000,
    );
  });

  it('says once that budgets were lost with a table that was dropped, and makes it again', async () => {
    const [dataSource, error] = [await engine.open(), jest.fn()];
    const store = await engine.openStore(dataSource, {}, { error });
    const consume = () => store.execute(commandOf('consume', [chargeOf()]));
    await consume();
    await dataSource.query(`DROP TABLE ${engine.table}`);

    await expect(consume()).rejects.toThrow(/exist/);
    for (const remaining of [4, 3]) expect(await consume()).toMatchObject({ outcomes: [{ remaining }] });
    expect(error.mock.calls).toEqual([[expect.stringMatching(/has disappeared.* were lost/)]]);
  });

  if (engine.target === 'postgres') return;

  it('is exact when autocommit is turned off under a running store, and leaves no transaction open', async () => {
    const dataSource = await openPool(engine);
    const stores = await openStores(engine, dataSource);
    for (const store of stores) await store.execute(commandOf('peek', [chargeOf()]));
    await onEachConnection(dataSource, 'SET autocommit = 0');

    await expectExact(engine, stores);
    // This statement fails inside a transaction.
    await onEachConnection(dataSource, 'SET TRANSACTION READ WRITE');
  });

  it('commits a write on a known budget when that is the first to meet autocommit = 0', async () => {
    for (const strategy of STRATEGY_NAMES) {
      const dataSource = await engine.open({ poolSize: 1 });
      const store = await engine.openStore(dataSource);
      const charges = [chargeOf({ strategy })];
      await store.execute(commandOf('consume', charges));
      await dataSource.query('SET autocommit = 0');

      await store.execute(commandOf('consume', charges));
      await dataSource.query('ROLLBACK');
      expect(await store.execute(commandOf('peek', charges))).toMatchObject({ outcomes: [{ remaining: 3 }] });
    }
  });

  it('is exact when the client counts changed rows, not found ones', async () => {
    await expectExact(engine, await openStores(engine, await openPool(engine, { flags: ['-FOUND_ROWS'] })));
  });

  it.each(['', 'ANSI'])("refuses a table without row locks, with sql_mode = '%s'", async (mode) => {
    const dataSource = await engine.open({ poolSize: 1 });
    await engine.openStore(dataSource);
    await dataSource.query(`ALTER TABLE ${engine.table} ENGINE=MyISAM`);
    await dataSource.query(`SET sql_mode = '${mode}'`);

    await expect(engine.start({}, {}, dataSource)).rejects.toThrow(/uses MyISAM.* ENGINE=InnoDB/);
  });

  it('refuses durable: false', async () => {
    await expect(engine.start({}, { durable: false })).rejects.toThrow(
      'Invalid durable: false in new TypeOrmStore(). Only PostgreSQL',
    );
  });
});

describeWith(
  'postgres',
  'durable',
  (server) => {
    const engine = new SqlEngine('postgres', () => server().url);

    it.each([
      [undefined, undefined, 'on'],
      [false, undefined, 'off'],
      [false, 'generic', 'off'],
    ] as const)(
      '%s, on dialect %s, commits every charge with synchronous_commit %s',
      async (durable, dialect, expected) => {
        const dataSource = await openPool(engine);
        const stores = await openStores(engine, dataSource, { durable, dialect });
        const seen = `${engine.prefix}seen`;
        await dataSource.query(`CREATE TABLE ${seen} (is_record bool, setting text);
      CREATE FUNCTION ${seen}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO ${seen} VALUES (NEW.store_key LIKE 'r%', current_setting('synchronous_commit')); RETURN NULL;
      END $$;
      CREATE TRIGGER seen AFTER INSERT OR UPDATE ON ${engine.table} FOR EACH ROW EXECUTE FUNCTION ${seen}()`);

        await expectExact(engine, stores);

        expect(await dataSource.query(`SELECT DISTINCT * FROM ${seen} ORDER BY 1`)).toEqual([
          { is_record: false, setting: expected },
          { is_record: true, setting: 'on' },
        ]);
        expect((await onEachConnection(dataSource, 'SHOW synchronous_commit')).flat()).toEqual(
          countTo(POOL_SIZE).map(() => ({ synchronous_commit: 'on' })),
        );
      },
    );
  },
  { acceptsUrl: true },
);
