import type { QueryRunner } from 'typeorm';
import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { eventually } from '../support/eventually.js';
import { describeSqliteEngines, type SqlEngine } from '../support/sql-engines.js';

/** An app with a table of its own on the store's connection. */
async function startShop(engine: SqlEngine, options = {}, connection = {}) {
  const started = await engine.start({ maxRequests: 5, ...options }, {}, await engine.open(connection));
  const { dataSource, service } = started;
  const orders = `${engine.prefix}orders`;
  await dataSource.query(`CREATE TABLE ${orders} (id int)`);
  return {
    ...started,
    runner: dataSource.createQueryRunner(),
    order: (id: number) => dataSource.query(`INSERT INTO ${orders} VALUES (${id})`),
    orders: async () => (await dataSource.query(`SELECT id FROM ${orders}`)).map(({ id }) => id),
    async consume(client = 'a') {
      const { remaining, allowed, degraded } = await service.consume(client);
      expect(degraded).toBe(false);
      return allowed ? remaining : 'refused';
    },
  };
}

const ENDINGS: [string, (runner: QueryRunner) => Promise<void>, number[]][] = [
  ['commits', (runner) => runner.commitTransaction(), [1, 2]],
  ['rolls back', (runner) => runner.rollbackTransaction(), []],
];

describeSqliteEngines((engine) => {
  describe.each(ENDINGS)('while a transaction is open that the app then %s', (_, end, kept) => {
    it.each(STRATEGY_NAMES)('%s checks leave it alone, and stay counted', async (strategy) => {
      const { runner, order, orders, consume, service, logs } = await startShop(engine, { strategy });
      await consume();

      await runner.startTransaction();
      await order(1);
      expect([await consume(), await consume()]).toEqual([3, 2]);
      await Promise.all([service.peek('a'), service.block('b', 60), service.reset('c'), order(2)]);
      expect(await orders()).toEqual([1, 2]);
      await end(runner);

      expect(await orders()).toEqual(kept);
      expect([await consume(), await consume('b')]).toEqual([1, 'refused']);
      expect(logs).toEqual([]);
    });
  });

  it('limits a handler whose every transaction fails, whether or not it waits for the check', async () => {
    const { dataSource, consume, orders } = await startShop(engine, { maxRequests: 40 });
    const checks: Promise<unknown>[] = [];
    for (let attempt = 0; attempt < 45; attempt++) {
      const failing = dataSource.transaction(async () => {
        checks.push(consume());
        if (attempt % 3 === 0) await checks.at(-1);
        // The rollback comes at another step of the check each time.
        await new Promise((resolve) => process.nextTick(resolve));
        for (let turn = 0; turn < 2 * attempt; turn++) await Promise.resolve();
        throw new Error('wrong password');
      });
      await expect(failing).rejects.toThrow('wrong password');
      await checks.at(-1);
    }

    expect((await Promise.all(checks)).filter((answer) => answer !== 'refused')).toHaveLength(40);
    expect(await orders()).toEqual([]);
  });

  it('keeps a record that was put, and one removed, in a transaction that is rolled back', async () => {
    const { runner, storage } = await startShop(engine);
    const recordOf = (text: string) => ({ id: text.repeat(32), text, expiresAtMs: undefined });
    await storage.records.put('overrides', recordOf('a'));
    await runner.startTransaction();
    await storage.records.put('overrides', recordOf('b'));
    await storage.records.remove('overrides', recordOf('a').id);
    await runner.rollbackTransaction();

    expect(await storage.records.list('overrides')).toEqual(['b']);
  });

  it('keeps charges through a rollback to a savepoint', async () => {
    const { runner, consume } = await startShop(engine);
    await runner.startTransaction();
    await consume();
    await runner.startTransaction();
    await consume();
    await runner.rollbackTransaction();

    expect(await consume()).toBe(2);
    await runner.commitTransaction();
    expect(await consume()).toBe(1);
  });

  it("fails only itself when the table is gone, and leaves the app's transaction open", async () => {
    const { runner, order, orders, service } = await startShop(engine);
    await runner.startTransaction();
    await order(1);
    await runner.query(`DROP TABLE ${engine.table}`);

    expect(await service.consume('a')).toMatchObject({ degraded: true });
    await runner.commitTransaction();
    expect(await orders()).toEqual([1]);
    await eventually(async () => expect(await service.consume('b')).toMatchObject({ degraded: false }));
  });

  describe('the timer', () => {
    beforeEach(() => void jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] }));
    afterEach(() => void jest.useRealTimers());

    it('purges once no transaction is open, and restores what that one undid', async () => {
      const { runner, consume, clock, table } = await startShop(engine);
      await consume('expires');
      clock.advance(120_000);
      await runner.startTransaction();
      await consume();

      await jest.advanceTimersByTimeAsync(10_000);
      expect(await table.rows()).toHaveLength(2);
      await runner.rollbackTransaction();
      await jest.advanceTimersByTimeAsync(10_000);
      expect(await table.rows()).toMatchObject([{ spent: 1, until_ms: clock.now() + 60_000 }]);
    });

    it('reports a failing purge once', async () => {
      const { dataSource, consume, clock, logs } = await startShop(engine);
      await consume();
      clock.advance(120_000);
      await dataSource.query(
        `CREATE TRIGGER ${engine.prefix}keep BEFORE DELETE ON ${engine.table} BEGIN SELECT RAISE(FAIL, 'kept'); END`,
      );

      await jest.advanceTimersByTimeAsync(100_000);
      expect(logs).toEqual([expect.stringMatching(/Could not purge expired rate limits: .*kept/)]);
    });
  });

  if (engine.target !== 'better-sqlite3') return;

  it("does not let a peek turn the app's transaction into one that another process can outdate", async () => {
    const { runner, order, orders, service } = await startShop(engine, {}, { enableWAL: true });
    const other = await engine.open({ timeout: 0 });
    await runner.startTransaction();
    await service.peek('a');

    await expect(other.query(`INSERT INTO ${engine.prefix}orders VALUES (9)`)).rejects.toThrow('locked');
    await order(1);
    await runner.commitTransaction();
    expect(await orders()).toEqual([1]);
  });

  it("does not overwrite another process's later write to make up for a rollback", async () => {
    const { runner, consume } = await startShop(engine);
    const other = await engine.start({ maxRequests: 5 });
    await runner.startTransaction();
    await consume();
    await runner.rollbackTransaction();
    await other.service.block('a', 60);

    expect(await consume()).toBe('refused');
  });
});
