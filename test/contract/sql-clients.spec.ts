import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createConnection, createPool, createPoolCluster } from 'mysql2';
import { mysql2Driver, pgDriver, postgresJsDriver, prismaDriver, SqlStore } from 'nestjs-rate-limits/sql';
import { Client, Pool, types } from 'pg';
import postgres from 'postgres';
import { budgetDigest } from '../../src/core/digest.js';
import type { RateLimitStore } from '../../src/core/store.js';
import { describeWithBetterSqlite3 } from '../support/data-sources.js';
import { describeClient } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { describeWithOrms, newPrismaClient } from '../support/orms.js';
import type { PlainTarget } from '../support/plain-clients.js';
import { startRelay } from '../support/relay.js';
import { describeWith } from '../support/servers/index.js';
import { chargeOf, commandOf, SqlEngine, START_MS } from '../support/sql-engines.js';
import { connect } from '../support/stores.js';

const CHARGES = [chargeOf(), chargeOf({ strategy: 'fixedWindow' })];
const CONTEXT = { clock: () => START_MS, timeoutMs: 30_000, warn() {} };

const closers: (() => unknown)[] = [];
afterEach(async () => {
  for (const close of closers.splice(0)) await close();
});

async function open(
  target: PlainTarget,
  url: string,
  store: object,
  connection?: object,
  timeoutMs = 30_000,
) {
  const opened = await connect(target, url, { store, connection });
  closers.push(() => opened.store.close!(), opened.close);
  await opened.store.open!({ ...CONTEXT, timeoutMs });
  return opened;
}

async function consume(store: RateLimitStore, charges = CHARGES) {
  return (await store.execute(commandOf('consume', charges))).outcomes.map(({ remaining }) => remaining);
}

/** Each client's way to run `work` inside a transaction, which it then rolls back. */
const rollBackAfter = {
  async pool(pool, work) {
    const connection = await (pool.getConnection?.() ?? pool.connect());
    await connection.query('BEGIN');
    await work();
    await connection.query('ROLLBACK');
    connection.release();
  },
  postgresJs: (sql, work) => expect(sql.begin(() => work().then(fail))).rejects.toThrow('undone'),
  prisma: (prisma, work) =>
    expect(prisma.$transaction(() => work().then(fail), { timeout: 30_000 })).rejects.toThrow('undone'),
};
const fail = () => Promise.reject(new Error('undone'));

/** `settings` are options of the client that change how it takes statements or gives rows. */
function describeDriver(engine: SqlEngine, target: PlainTarget, rollBack, settings: object[] = []) {
  const start = (store = {}, connection = {}, url = engine.url()!, timeoutMs?: number) =>
    open(target, url, { tableName: engine.table, ...store }, connection, timeoutMs);

  describeClient(target, target, () => {
    it.each([{}, ...settings])(
      'shares budgets and records with TypeOrmStore, with %o',
      async (connection) => {
        const { store } = await start({}, connection);
        const typeOrm = await engine.openStore(await engine.open());
        for (const left of [4, 3, 2, 1])
          expect(await consume(left % 2 ? typeOrm : store)).toEqual([left, left]);
        expect(await consume(store, CHARGES.slice(1))).toEqual([0]);

        await store.records!.put('overrides', { id: '0'.repeat(32), text: "a'?:b", expiresAtMs: undefined });
        for (const each of [store, typeOrm]) expect(await each.records!.list('overrides')).toEqual(["a'?:b"]);
      },
    );

    it("keeps a charge made during a transaction of the app's that is rolled back", async () => {
      const { store, raw } = await start();
      await rollBack(raw, () => consume(store));
      expect(await consume(store)).toEqual([3, 3]);
    });

    it('skips only the budget whose row another connection holds', async () => {
      const { store } = await start({}, {}, undefined, 1000);
      await consume(store);
      await engine.hold(
        `UPDATE ${engine.table} SET spent = spent WHERE store_key = '${budgetDigest(CHARGES[0])}'`,
      );

      const checks = CHARGES.map((charge) => consume(store, [charge]));

      expect(await Promise.allSettled(checks)).toMatchObject([
        { reason: { reason: 'locked' } },
        { value: [3] },
      ]);
    });

    it('names the fix for a missing table', () =>
      expect(start({ createTable: false })).rejects.toThrow(
        target.startsWith('prisma') ? 'schema.prisma and run prisma migrate' : 'createTableSql(',
      ));

    if (/prisma|3/.test(target)) return;

    it('gives up a connection that has gone silent, and charges its check once', async () => {
      const relay = await startRelay(engine.url()!);
      const { store } = await start(
        {},
        target === 'postgresJs' ? { cancel_timeout: 0.2 } : {},
        relay.url,
        500,
      );
      closers.push(relay.close);
      for (const left of [4, 3]) expect(await consume(store)).toEqual([left, left]);
      relay.losesReplies = true;
      await expect(consume(store)).rejects.toThrow('the database stopped answering');
      relay.losesReplies = false;

      expect(await eventually(() => consume(store))).toEqual([1, 1]);
    });
  });
}

describeWith('postgres', 'PostgreSQL', (server) => {
  const engine = new SqlEngine('postgres', () => server().url);
  const asBigInts = { getTypeParser: (oid) => (oid === 20 ? BigInt : types.getTypeParser(oid)) };
  const renamings = [postgres.camel, postgres.pascal, postgres.kebab].map((transform) => ({ transform }));
  describeDriver(engine, 'pg', rollBackAfter.pool, [{ types: asBigInts }]);
  describeDriver(engine, 'postgresJs', rollBackAfter.postgresJs, [...renamings, { prepare: false }]);
  describeDriver(engine, 'postgresJs3', rollBackAfter.postgresJs, renamings);
  describeDriver(engine, 'prismaPostgres', rollBackAfter.prisma);

  describeWithOrms('Prisma', () => {
    /** A store on a Prisma client, whose transactions first pass `check`. */
    function storeOn(url: string, options: object, check: (options: any) => void = () => {}) {
      const prisma = newPrismaClient('postgresql', url);
      const client = {
        $connect: () => prisma.$connect(),
        $queryRawUnsafe: (...parameters) => prisma.$queryRawUnsafe(...parameters),
        $executeRawUnsafe: (...parameters) => prisma.$executeRawUnsafe(...parameters),
        $transaction: async (work, options) => (check(options), prisma.$transaction(work, options)),
      };
      const store = new SqlStore(prismaDriver(client, 'postgres'), { tableName: engine.table, ...options });
      closers.push(
        () => store.close(),
        () => prisma.$disconnect(),
      );
      return store;
    }

    it("keeps to Accelerate's limit on a transaction", async () => {
      const store = storeOn(server().url, {}, ({ timeout }) => expect(timeout).toBeLessThanOrEqual(15_000));
      await store.open(CONTEXT);
      expect(await consume(store)).toEqual([4, 4]);
    });

    it('names tableName when the migration made the table in another schema', async () => {
      const admin = await engine.open();
      const tableName = `${engine.prefix}app.${engine.table}`;
      await admin.query(`CREATE SCHEMA ${engine.prefix}app`);
      await storeOn(server().url, { tableName }).open(CONTEXT);
      const [fix, warn] = [`the tableName '${tableName}'`, jest.fn()];

      await expect(storeOn(server().url, { createTable: false }).open(CONTEXT)).rejects.toThrow(fix);
      await storeOn(server().url, {}).open({ ...CONTEXT, warn });
      expect(warn.mock.calls).toEqual([[expect.stringContaining(fix)]]);
    });

    it('is serializable, and tries conflicts again, on a server that calls itself CockroachDB', async () => {
      const [admin, schema] = [await engine.open(), `${engine.prefix}roach`];
      await admin.query(`CREATE SCHEMA ${schema};
        CREATE FUNCTION ${schema}.version() RETURNS text LANGUAGE sql AS $$ SELECT 'CockroachDB CCL v24.3' $$`);
      const url = `${server().url}?options=${encodeURIComponent(`-c search_path=${schema},pg_catalog`)}`;
      const levels = new Set();
      const stores = [1, 2, 3, 4].map(() =>
        storeOn(url, {}, ({ isolationLevel }) => levels.add(isolationLevel)),
      );
      for (const store of stores) await store.open(CONTEXT);

      const left = await Promise.all(stores.map((store) => consume(store)));
      expect(left.map(([remaining]) => remaining).sort()).toEqual([1, 2, 3, 4]);
      expect([...levels]).toEqual(['Serializable']);
    });
  });

  it.each(['pg', 'postgresJs'] as const)('%s leaves a server that has turned read-only', async (target) => {
    const { store, raw } = await open(target, server().url, { tableName: engine.table }, { max: 1 });
    await (raw.unsafe ?? raw.query).call(raw, 'SET default_transaction_read_only = on');

    await expect(consume(store)).rejects.toThrow('read-only');
    expect(await consume(store)).toEqual([4, 4]);
  });
});

describeWith('mariadb', 'MariaDB', (server) => {
  const engine = new SqlEngine('mariadb', () => server().url);
  describeDriver(engine, 'mysql2', rollBackAfter.pool, [
    { rowsAsArray: true, namedPlaceholders: true },
    { nestTables: true, queryFormat: (text) => text },
    { supportBigNumbers: true, bigNumberStrings: true, decimalNumbers: true, flags: ['-FOUND_ROWS'] },
  ]);
  describeDriver(engine, 'prismaMariadb', rollBackAfter.prisma);

  it.each(['8.0.11-TiDB-v8.5.6', '5.7.20'])(
    'is exact with only plain locks and commits on a server that calls itself %s',
    async (version) => {
      const pool = createPool(server().url);
      const sent: string[] = [];
      const driver = mysql2Driver(pool);
      const spy = (send) => (text, values) => (
        sent.push(text),
        send(text.replace('VERSION()', `'${version}'`), values)
      );
      const connect = async () => {
        const connection = await driver.connect();
        return { ...connection, select: spy(connection.select), execute: spy(connection.execute) };
      };
      const stores = [1, 2, 3, 4].map(
        () => new SqlStore({ ...driver, connect }, { tableName: engine.table }),
      );
      closers.push(...stores.map((store) => () => store.close()), () => pool.promise().end());
      for (const store of stores) await store.open(CONTEXT);

      const left = await Promise.all(stores.map((store) => consume(store)));
      expect(left.map(([remaining]) => remaining).sort()).toEqual([1, 2, 3, 4]);
      expect(sent).toContain('COMMIT');
      expect(sent.join()).not.toMatch(/SKIP LOCKED|ON DUPLICATE|NO CHAIN/);
    },
  );

  it('takes a callback pool, and neither a connection nor a cluster', async () => {
    const [pool, connection] = [createPool(server().url), createConnection(server().url)];
    const store = new SqlStore(mysql2Driver(pool), { tableName: engine.table });
    closers.push(
      () => store.close(),
      () => pool.promise().end(),
      () => connection.promise().end(),
    );

    expect(await consume(store)).toEqual([4, 4]);
    for (const other of [connection, connection.promise(), createPoolCluster()])
      expect(() => mysql2Driver(other as never)).toThrow('Pass what createPool() gave');
  });
});

describeWithBetterSqlite3('SQLite', () =>
  describeWithOrms('Prisma', () => {
    it("keeps a check out of the app's open transaction, on their one connection", async () => {
      const directory = mkdtempSync(join(tmpdir(), 'rate-limits-sqlite-'));
      const { store, raw } = await open('prismaSqlite', join(directory, 'app.db'), {});
      closers.push(() => rmSync(directory, { recursive: true }));
      let check;

      await rollBackAfter.prisma(raw, () => ((check = consume(store)), sleep(100)));

      expect([await check, await consume(store)]).toEqual([
        [4, 4],
        [3, 3],
      ]);
    });
  }),
);

it.each([
  ['Pool', () => new SqlStore(new Pool() as never)],
  ['Client', () => pgDriver(new Client() as never)],
  ['String', () => pgDriver('postgres://user:secret@host' as never)],
  ['Pool', () => mysql2Driver(new Pool() as never)],
  ['Pool', () => postgresJsDriver(new Pool() as never)],
  ['Promise', () => prismaDriver(Promise.resolve() as never, 'postgres')],
  ['undefined', () => prismaDriver(undefined as never, 'postgres')],
])('names the supported clients when it is given %s', (kind, make) => {
  expect(make).toThrow(
    new RegExp(`^Invalid \\w+: '?\\w*${kind}'? in .*pgDriver.*mysql2Driver.*postgresJsDriver.*prismaDriver`),
  );
});

it('refuses a dialect or an option that it does not know', () => {
  expect(() => prismaDriver({ $connect() {} } as never, 'mongodb' as never)).toThrow(
    "Invalid dialect: 'mongodb'",
  );
  expect(() => new SqlStore({ ...pgDriver(new Pool()), dialect: 'oracle' as never })).toThrow(
    'Invalid dialect',
  );
  expect(() => new SqlStore(pgDriver(new Pool()), { table: 'a' } as never)).toThrow('Unknown option table');
});
