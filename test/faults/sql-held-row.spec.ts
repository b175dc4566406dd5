import { budgetDigest } from '../../src/core/digest.js';
import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { eventually } from '../support/eventually.js';
import { chargeOf, commandOf, describeServerEngines, internalsOf, START_MS } from '../support/sql-engines.js';

const LOCKED = { reason: 'locked' };
const TIMEOUT_MS = 2000;

describeServerEngines((engine) => {
  const lockRow = (charge) =>
    engine.hold(`UPDATE ${engine.table} SET spent = spent WHERE store_key = '${budgetDigest(charge)}'`);

  async function start() {
    const store = await engine.openStore(await engine.open(), {}, { timeoutMs: TIMEOUT_MS });
    const consume = (...charges) =>
      store.execute(commandOf('consume', charges)).then(
        ({ outcomes }) => outcomes.map(({ remaining }) => remaining),
        (error) => ({ reason: error.reason ?? error.message }),
      );
    return { store, consume };
  }

  it.each(STRATEGY_NAMES)('rejects only the commands on a held %s, until it is free', async (strategy) => {
    const { consume } = await start();
    const [held, known, shared, fresh] = ['held', 'known', 'shared', 'fresh'].map((client) =>
      chargeOf({ client, strategy }),
    );
    await Promise.all([consume(held), consume(known)]);
    const { release } = await lockRow(held);

    const batch = [consume(known), consume(held, shared), consume(held), consume(fresh, shared)];
    expect(await Promise.all(batch)).toEqual([[3], LOCKED, LOCKED, [4, 4]]);
    expect(await consume(held)).toEqual(LOCKED);

    await release();
    expect(await consume(held, shared)).toEqual([3, 3]);
  });

  it.each(STRATEGY_NAMES)(
    'rejects a lone check on a held %s, whether or not it has seen it',
    async (strategy) => {
      const [first, second] = [await start(), await start()];
      const held = chargeOf({ strategy });
      await first.consume(held);
      await lockRow(held);

      expect(await Promise.all([first.consume(held), second.consume(held)])).toEqual([LOCKED, LOCKED]);
    },
  );

  it('finds the one among new budgets that another connection has inserted and not committed', async () => {
    const { consume } = await start();
    const [held, ...others] = Array.from({ length: 9 }, (_, index) => chargeOf({ client: String(index) }));
    const { release } = await engine.hold(
      `INSERT INTO ${engine.table} VALUES ('${budgetDigest(held)}', 1, 0, 0, NULL, 0)`,
    );

    const answers = await Promise.all([held, ...others].map((charge) => consume(charge)));
    expect(answers).toEqual([LOCKED, ...others.map(() => [4])]);

    await release();
    expect(await consume(held)).toEqual([4]);
  });

  if (engine.target === 'mariadb') {
    it('rejects a new budget in a range of keys that another connection has locked', async () => {
      const { consume } = await start();
      const { release } = await engine.hold(`SELECT * FROM ${engine.table} FOR UPDATE`);
      expect(await consume(chargeOf())).toEqual(LOCKED);

      await release();
      expect(await consume(chargeOf())).toEqual([4]);
    });
  }

  it('does not overwrite a new budget that another connection inserts just before it', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    const charges = ['raced', 'other'].map((client) => chargeOf({ client }));
    const insert = `INSERT INTO ${engine.table} VALUES ('${budgetDigest(charges[0])}', 1, 2, ${START_MS + 60_000}, NULL, ${START_MS + 60_000})`;
    const consume = () => store.execute(commandOf('consume', charges));
    let answer: ReturnType<typeof consume>;

    if (engine.target === 'postgres') {
      // It looks and inserts in one statement, which here waits between the two.
      const { commit } = await engine.hold(insert);
      answer = consume();
      const waiting = `SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%${engine.table}%'`;
      await eventually(async () => expect(await dataSource.query(waiting)).toHaveLength(1));
      await commit();
    } else {
      dataSource.subscribers.push({
        async beforeQuery({ query }) {
          if (query.includes('INSERT') && dataSource.subscribers.pop()) await dataSource.query(insert);
        },
      });
      answer = consume();
    }

    expect(await answer).toMatchObject({ outcomes: [{ remaining: 2 }, { remaining: 4 }] });
  });

  it('purges around a held row', async () => {
    const { store, consume } = await start();
    const [held, other] = ['held', 'other'].map((client) => chargeOf({ client }));
    await Promise.all([consume(held), consume(other)]);
    const dataSource = await engine.open();
    await dataSource.query(`UPDATE ${engine.table} SET purge_at_ms = 0`);
    await lockRow(held);

    await internalsOf(store).purge();
    expect(await dataSource.query(`SELECT store_key FROM ${engine.table}`)).toEqual([
      { store_key: budgetDigest(held) },
    ]);
  });

  it('keeps an app up, on two connections, with a fifth of its checks on a held row', async () => {
    // A database of its own, so that every connection to it is the app's, even one that the app has dropped.
    const [admin, database] = [await engine.open(), `${engine.prefix}held`];
    await admin.query(`CREATE DATABASE ${database}`);
    const url = new URL(database, engine.url()).href;
    const dataSource = await engine.open({ url });
    const listConnections =
      engine.target === 'postgres'
        ? `SELECT pid FROM pg_stat_activity WHERE datname = '${database}' AND backend_type = 'client backend'`
        : `SELECT id FROM information_schema.processlist WHERE db = '${database}'`;
    const { service, table, logs } = await engine.start(
      { strategy: 'tokenBucket', maxRequests: 1e6, storeTimeoutMs: TIMEOUT_MS },
      {},
      dataSource,
    );
    await service.consume('held');
    const [{ store_key }] = await table.rows();
    const { release } = await engine.hold(
      `UPDATE ${engine.table} SET spent = spent WHERE store_key = '${store_key}'`,
      { url },
    );

    const degraded = { held: 0, others: 0 };
    let mostConnections = 0;
    for (let round = 0; round < 40; round++) {
      const clients = ['held', ...[1, 2, 3, 4].map((index) => String((4 * round + index) % 50))];
      const decisions = await Promise.all(clients.map((client) => service.consume(client)));
      decisions.forEach(
        (decision, index) => (degraded[index ? 'others' : 'held'] += Number(decision.degraded)),
      );
      mostConnections = Math.max(mostConnections, (await admin.query(listConnections)).length);
    }

    expect(degraded).toEqual({ held: 40, others: 0 });
    // One of them holds the row.
    expect([2, 3]).toContain(mostConnections);
    expect(logs.filter((line) => line.includes('is down'))).toEqual([]);
    await release();
    await eventually(async () => expect(await service.consume('held')).toMatchObject({ degraded: false }));
  });
});
