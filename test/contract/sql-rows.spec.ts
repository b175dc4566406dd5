import { STRATEGY_NAMES } from '../../src/core/strategy.js';
import { purgeSome, purgeStepOf } from '../../src/stores/sql/purge.js';
import { plainRow, toRows } from '../../src/stores/sql/row.js';
import fixture from '../fixtures/format-1/rows.json';
import format2 from '../fixtures/format-2/rows.json';
import {
  chargeOf,
  commandOf,
  describeSqlEngines,
  internalsOf,
  type SqlEngine,
  START_MS,
  tableOf,
} from '../support/sql-engines.js';

function keepsKeysApart(engine: SqlEngine): void {
  it('gives any string a row of its own, which does not reveal it', async () => {
    const { service, table, logs } = await engine.start({ maxRequests: 2, strategy: 'slidingWindow' });
    const clients = ['Abc', 'abc', 'abc ', 'ábc', "a'; --\0", 'k'.repeat(10_240), 'sk_live_secret'];
    for (const client of [...clients, { ip: '203.0.113.7' }]) {
      expect(await service.consume(client)).toMatchObject({ remaining: 1, degraded: false });
    }

    const rows = await table.rows();
    expect(rows).toHaveLength(clients.length + 1);
    for (const { store_key, state } of rows) {
      expect(store_key).toMatch(/^[\da-f]{32}$/);
      expect(state).toMatch(/^\[[\d,]+\]$/);
    }
    expect(new Set(rows.map(({ state }) => state)).size).toBe(1);
    expect(logs).toEqual([]);
  });
}

function containsDamage(engine: SqlEngine): void {
  const damage: [string, object, string][] = [
    ['a newer format', { format_version: 3 }, "stored in format 3, newer than this release's 2"],
    ['a newer state', { state: '[7,{}]' }, 'stored in format 7'],
    ['a state that is no JSON', { state: "it's [1," }, 'corrupt: it is not a list of counts and times'],
    ['a negative count', { spent: -5 }, 'corrupt: a count or time in its row is out of range'],
    ['a count too large for a number', { state: '[1,9999999999999999,1,0,0]' }, 'not a list of counts'],
  ];
  if (engine.target === 'sqljs' || engine.target === 'better-sqlite3') {
    damage.push(
      ['text for a count', { spent: '' }, 'out of range'],
      ['bytes for a state', { state: Buffer.from([255, 0]) }, 'not a list of counts and times'],
    );
  }

  it.each(damage)('loses only the key with %s, says why, and heals it on reset', async (_, values, cause) => {
    const { service, table, logs } = await engine.start({ maxRequests: 5, onStoreError: 'deny' });
    await service.consume('secret-key');
    await table.update(values);
    const [damaged] = await table.rows();

    // Alone, and in a batch with another.
    expect(await service.consume('secret-key')).toMatchObject({ allowed: false, degraded: true });
    expect(await Promise.all([service.consume('secret-key'), service.consume('other')])).toMatchObject([
      { allowed: false, degraded: true },
      { allowed: true, remaining: 4, degraded: false },
    ]);
    expect(await table.rows()).toContainEqual(damaged);
    expect(logs).toEqual([expect.stringContaining(cause)]);
    expect(logs[0]).not.toContain('secret-key');

    await service.reset('secret-key');
    expect(await service.consume('secret-key')).toMatchObject({ remaining: 4, degraded: false });
  });
}

function purges(engine: SqlEngine): void {
  it('purges in bounded steps, and keeps longer windows and blocks', async () => {
    const started = await engine.start({ maxRequests: 5 });
    const { service, clock, table } = started;
    const database = internalsOf(started.storage).ready.table;
    const step = purgeStepOf(database);
    const daily = STRATEGY_NAMES.map((strategy) => ({ strategy, windowSeconds: 86_400 }));
    await service.consume('0', daily);
    await service.block('blocked', 3600);
    const live = await table.rows();
    await Promise.all(Array.from({ length: step + 3 }, (_, client) => service.consume(client)));

    clock.advance(60_999);
    expect(await purgeSome(database, clock.now())).toBe(false);
    expect(await table.rows()).toHaveLength(live.length + step + 3);

    clock.advance(1);
    expect(await purgeSome(database, clock.now())).toBe(true);
    expect(await table.rows()).toHaveLength(live.length + 3);
    expect(await purgeSome(database, clock.now())).toBe(false);
    expect(await table.rows()).toEqual(live);
  });

  it("purges by the server's clock when the app has none", async () => {
    const started = await engine.start({ clock: undefined });
    const live = plainRow('b'.repeat(32), 1, Date.now() + 600_000);
    await started.table.insert(plainRow('a'.repeat(32), 1, Date.now() - 600_000));
    await started.table.insert(live);

    await internalsOf(started.storage).purge();
    expect(await started.table.rows()).toEqual([live]);
  });

  it('keeps a row that was charged after the purge chose it', async () => {
    const started = await engine.start();
    const { service, clock, table } = started;
    const database = internalsOf(started.storage).ready.table;
    const { dialect } = database;
    await service.consume('a');
    clock.advance(120_000);
    const remove: typeof dialect.remove = async (...args) => {
      await service.consume('a');
      await dialect.remove(...args);
    };

    await purgeSome(Object.create(database, { dialect: { value: { ...dialect, remove } } }), clock.now());
    expect(await table.rows()).toMatchObject([{ spent: 1, until_ms: clock.now() + 60_000 }]);
  });
}

function holdsLongLogs(engine: SqlEngine): void {
  it('spreads a sliding log of 100,000 over several rows, and stays exact', async () => {
    const policy = { maxRequests: 100_000, windowSeconds: 3600, strategy: 'slidingWindow' } as const;
    const { service, clock, table } = await engine.start(policy);
    await service.consume('a');
    const [{ store_key }] = await table.rows();

    const spent = policy.maxRequests - 1;
    const log = Array.from({ length: spent }, (_, index) => [clock.now() + 10 * (index + 1), index]).flat();
    const [first, ...parts] = toRows(store_key, {
      spent,
      untilMs: log.at(-2)!,
      blockedUntilMs: 0,
      credit: 0,
      log,
    });
    expect(parts.length).toBeGreaterThan(3);
    await table.update(first);
    for (const part of parts) await table.insert(part);

    expect(await service.consume('a')).toMatchObject({ allowed: true, remaining: 0, degraded: false });
    expect(await service.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 10 });
    clock.advance(900_000);
    expect(await service.consume('a')).toMatchObject({ remaining: 89_999, degraded: false });
    expect(await service.peek('a')).toMatchObject({ remaining: 89_999, degraded: false });
  });
}

function keepsFormat1(engine: SqlEngine): void {
  const start = () => engine.start({ policies: fixture.policies as never, limits: [] });

  it('decides from rows stored in format 1', async () => {
    const { service, clock, table } = await start();
    for (const row of fixture.rows) await table.insert(row);

    clock.set(fixture.startMs + fixture.decisionsAtMs);
    for (const { client, policy, cost, decision } of fixture.decisions) {
      expect(await service.peek(client, policy, { cost })).toMatchObject({
        ...decision,
        policy,
        degraded: false,
      });
    }
  });

  it('still writes those rows', async () => {
    const { service, clock, table } = await start();
    for (const { atMs, client, policy, cost } of fixture.requests) {
      clock.set(fixture.startMs + atMs);
      await service.consume(client, policy, { cost });
    }
    expect(await table.rows()).toEqual(fixture.rows);
  });
}

function keepsFormat2(engine: SqlEngine): void {
  const { startMs, budgets, commands, rows, peeksAtMs, peeks } = format2;
  const commandFor = ({ kind, budget, atMs, ...fields }) =>
    commandOf(kind, [chargeOf({ scope: budget, ...budgets[budget], ...fields })], startMs + atMs);

  it('decides from rows with leases, block steps, a huge total and a debt', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    for (const row of rows) await tableOf(dataSource, engine.table).insert(row);

    for (const [budget, outcome] of Object.entries(peeks)) {
      const { outcomes } = await store.execute(commandFor({ kind: 'peek', budget, atMs: peeksAtMs }));
      expect(outcomes).toMatchObject([outcome]);
    }
  });

  it('still writes rows like those', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    for (const command of commands) await store.execute(commandFor(command));
    expect(await tableOf(dataSource, engine.table).rows()).toEqual(rows);
  });
}

function keepsRecords(engine: SqlEngine): void {
  it('purges records that have ended or were removed, none of which is ever due as a budget', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    const ends = { a: undefined, b: START_MS + 1, c: START_MS - 1000, d: undefined };
    for (const [text, expiresAtMs] of Object.entries(ends))
      await store.records.put('figures', { id: text.repeat(32), text, expiresAtMs });
    await store.records.remove('figures', 'd'.repeat(32));
    const table = tableOf(dataSource, engine.table);
    // A release that knows no records purges by this column alone.
    for (const { purge_at_ms } of await table.rows()) expect(purge_at_ms).toBeGreaterThan(Date.UTC(9999, 0));

    await internalsOf(store).purge();
    expect(await table.rows()).toMatchObject([{ state: 'a' }, { state: 'b' }]);
  });
}

const SUITES = [
  keepsKeysApart,
  containsDamage,
  purges,
  holdsLongLogs,
  keepsFormat1,
  keepsFormat2,
  keepsRecords,
];

describeSqlEngines((engine) => SUITES.forEach((tests) => tests(engine)));
