import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import {
  chargeOf,
  commandOf,
  describeServerEngines,
  internalsOf,
  SqlEngine,
} from '../support/sql-engines.js';

let nextClient = 0;
const newClient = () => String(nextClient++);

/** A store behind a relay, with no limiter above it to refuse from its cache or to poll for overrides. */
async function startCounting(engine: SqlEngine, options = {}) {
  const { relay, dataSource } = await engine.openRelayed({ poolSize: 1 });
  const store = await engine.openStore(dataSource, options);
  async function tripsOf(...commands: ReturnType<typeof commandOf>[]) {
    const before = relay.roundTrips;
    const results = await Promise.all(commands.map((command) => store.execute(command)));
    return { trips: relay.roundTrips - before, outcomes: results.flatMap(({ outcomes }) => outcomes) };
  }
  return { store, dataSource, tripsOf };
}

/** A write has a deadline, which a busy machine can miss. So each case may be tried again, on a new client. */
const onNewClient = (test: (client: string) => Promise<void>) => eventually(() => test(newClient()), 5000);

describeServerEngines((engine) => {
  const tripsIfNew = engine.target === 'postgres' ? 1 : 2;

  it.each(STRATEGY_NAMES)('takes one round trip for a %s that it touched last', async (strategy) => {
    const { tripsOf } = await startCounting(engine);
    await onNewClient(async (client) => {
      const charge = chargeOf({ client, strategy, limit: 2 });
      const consume = commandOf('consume', [charge]);
      expect(await tripsOf(consume)).toMatchObject({ trips: tripsIfNew, outcomes: [{ remaining: 1 }] });
      const second = await tripsOf(consume);
      expect(second).toMatchObject({ trips: 1, outcomes: [{ fits: true, remaining: 0 }] });
      expect(await tripsOf(consume)).toMatchObject({ trips: 1, outcomes: [{ fits: false }] });

      const refund = commandOf('refund', [{ ...charge, lapsesAtMs: second.outcomes[0].lapsesAtMs }]);
      expect(await tripsOf(refund)).toMatchObject({ trips: 1 });
      expect(await tripsOf(commandOf('peek', [charge]))).toMatchObject({
        trips: 1,
        outcomes: [{ remaining: 1 }],
      });
    });
  });

  it("keeps an idle app's polls and purges out of TypeORM's query log", async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    const logQuery = jest.spyOn(dataSource.logger, 'logQuery');

    expect(await store.records.list('overridesVersion')).toEqual([]);
    await internalsOf(store).purge();
    expect(logQuery).not.toHaveBeenCalled();
  });

  it("takes one by the server's clock too", async () => {
    const { tripsOf } = await startCounting(engine);
    await onNewClient(async (client) => {
      const consume = { ...commandOf('consume', [chargeOf({ client })]), nowMs: undefined };
      await tripsOf(consume);
      expect(await tripsOf(consume)).toMatchObject({ trips: 1, outcomes: [{ remaining: 3 }] });
    });
  });

  it('takes no more for several limits, new and known ones mixed', async () => {
    const { tripsOf } = await startCounting(engine);
    await onNewClient(async (client) => {
      const charges = STRATEGY_NAMES.map((strategy) => chargeOf({ client, strategy }));
      expect(await tripsOf(commandOf('consume', charges.slice(1)))).toMatchObject({ trips: tripsIfNew });
      expect(await tripsOf(commandOf('consume', charges))).toMatchObject({ trips: tripsIfNew });
      expect(await tripsOf(commandOf('consume', charges))).toMatchObject({
        trips: 1,
        outcomes: [{ remaining: 3 }, { remaining: 2 }, { remaining: 2 }],
      });
    });
  });

  it.each(['fixedWindow', 'tokenBucket'] as const)(
    'takes no more for 1,000 %s checks at once, or for each half if more follow',
    async (strategy) => {
      await onNewClient(async (client) => {
        const { tripsOf } = await startCounting(engine);
        const commands = Array.from({ length: 1000 }, (_, index) =>
          commandOf('consume', [chargeOf({ client: `${client}:${index}`, strategy })]),
        );
        expect((await tripsOf(...commands)).trips).toBe(tripsIfNew);
        expect((await tripsOf(...commands)).trips).toBeLessThanOrEqual(2 * tripsIfNew);
      });
    },
  );

  it('borrows two connections for a burst and its housekeeping, and counts each check once', async () => {
    const { dataSource } = await engine.openRelayed();
    const store = await engine.openStore(dataSource);
    const createQueryRunner = dataSource.createQueryRunner.bind(dataSource);
    const runners: { isReleased: boolean }[] = [];
    let mostBorrowed = 0;
    dataSource.createQueryRunner = (mode) => {
      const runner = createQueryRunner(mode);
      runners.push(runner);
      mostBorrowed = Math.max(mostBorrowed, runners.filter(({ isReleased }) => !isReleased).length);
      return runner;
    };
    const burst = () =>
      Array.from({ length: 64 }, (_, index) =>
        store.execute(commandOf('consume', [chargeOf({ client: `${index}` })])),
      );

    await Promise.all(burst());
    await Promise.all(burst());
    expect(mostBorrowed).toBe(2);
    const [results] = await Promise.all([Promise.all(burst()), store.records.list('overrides')]);
    expect(mostBorrowed).toBe(2);
    expect(results.map(({ outcomes }) => outcomes[0].remaining)).toEqual(results.map(() => 2));
  });

  it('takes a budget that has expired for a new one, whether or not it was purged', async () => {
    const { tripsOf, dataSource } = await startCounting(engine);
    await onNewClient(async (client) => {
      const consume = commandOf('consume', [chargeOf({ client })]);
      const hoursLater = (hours: number) => ({ ...consume, nowMs: consume.nowMs + hours * 3_600_000 });
      await tripsOf(consume);
      expect(await tripsOf(hoursLater(1))).toMatchObject({ trips: tripsIfNew, outcomes: [{ remaining: 4 }] });
      await dataSource.query(`DELETE FROM ${engine.table}`);
      expect(await tripsOf(hoursLater(2))).toMatchObject({ trips: tripsIfNew, outcomes: [{ remaining: 4 }] });
    });
  });

  it.each([
    ['fixedWindow', 1],
    ['tokenBucket', engine.target === 'postgres' ? 2 : 3],
  ] as const)('takes, for a %s that another node changed, %d', async (strategy, trips) => {
    const nodes = [await startCounting(engine), await startCounting(engine)];
    await onNewClient(async (client) => {
      const consume = commandOf('consume', [chargeOf({ client, strategy })]);
      for (const { tripsOf } of nodes) await tripsOf(consume);
      expect(await nodes[0].tripsOf(consume)).toMatchObject({ trips, outcomes: [{ remaining: 2 }] });
      expect(await nodes[1].tripsOf(consume)).toMatchObject({ trips, outcomes: [{ remaining: 1 }] });
    });
  });

  it('stops guessing for large batches that another node keeps changing', async () => {
    const nodes = [await startCounting(engine), await startCounting(engine)];
    await onNewClient(async (client) => {
      const commands = Array.from({ length: 20 }, (_, index) =>
        commandOf('consume', [chargeOf({ client: `${client}:${index}` })]),
      );
      for (const turn of [0, 1, 0, 1]) await nodes[turn].tripsOf(...commands);

      // A read and a write.
      expect(await nodes[0].tripsOf(...commands)).toMatchObject({
        trips: 2,
        outcomes: commands.map(() => ({ fits: true, remaining: 0 })),
      });
    });
  });

  it("asks the database before it refuses, and so sees another node's reset", async () => {
    const [{ tripsOf }, other] = [await startCounting(engine), await startCounting(engine)];
    const charges = [chargeOf({ limit: 1 })];
    await tripsOf(commandOf('consume', charges));
    await other.tripsOf(commandOf('reset', charges));

    expect(await tripsOf(commandOf('consume', charges))).toMatchObject({ outcomes: [{ fits: true }] });
  });
});

describe('prepared statements', () => {
  const consume = commandOf('consume', [chargeOf()]);
  const prepared = (dataSource) => dataSource.query('SELECT name FROM pg_prepared_statements');

  describeWith(
    'postgres',
    'on a direct connection',
    (server) => {
      const engine = new SqlEngine('postgres', () => server().url);

      it('are used, until the server has lost one', async () => {
        const { store, dataSource } = await startCounting(engine);
        for (let i = 0; i < 2; i++) await store.execute(consume);
        expect(await prepared(dataSource)).not.toEqual([]);

        await dataSource.query('DEALLOCATE ALL');
        expect(await store.execute(consume)).toMatchObject({ outcomes: [{ remaining: 2 }] });
        expect(await prepared(dataSource)).toEqual([]);
      });

      it('serve a large batch only while the planner takes the table for large', async () => {
        const { tripsOf, dataSource } = await startCounting(engine);
        const batchOf = (length: number) =>
          Array.from({ length }, () =>
            commandOf('consume', [chargeOf({ client: newClient(), strategy: 'tokenBucket' })]),
          );
        const runs = async () => {
          const sql =
            'SELECT coalesce(sum(generic_plans + custom_plans), 0)::int AS runs FROM pg_prepared_statements';
          return (await dataSource.query(`${sql} WHERE statement LIKE '%takes_index%'`))[0].runs;
        };
        async function isPreparedAfter(statement: string) {
          await dataSource.query(statement);
          await tripsOf(...batchOf(20));
          const before = await runs();
          await tripsOf(...batchOf(20));
          return (await runs()) > before;
        }

        expect(await isPreparedAfter(`ANALYZE ${engine.table}`)).toBe(false);
        await tripsOf(...batchOf(3000));
        expect(await isPreparedAfter(`ANALYZE ${engine.table}`)).toBe(true);
        await dataSource.query(`DELETE FROM ${engine.table}`);
        expect(await isPreparedAfter(`VACUUM FULL ${engine.table}`)).toBe(false);
      });
    },
    { acceptsUrl: true },
  );

  describeWith('pgbouncer', 'behind PgBouncer', (server) => {
    const engine = new SqlEngine('pgbouncer', () => server().url);

    it('are never sent', async () => {
      const { relay, dataSource } = await engine.openRelayed();
      const store = await engine.openStore(dataSource);
      let sent = '';
      relay.onRequest = (bytes) => (sent += bytes);

      await store.execute(consume);
      expect(sent).toContain('INSERT');
      expect(sent).not.toMatch(/rate_limits_[\da-f]{32}/);
    });
  });
});
