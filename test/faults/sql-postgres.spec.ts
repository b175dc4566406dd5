import { QueryRunnerAlreadyReleasedError } from 'typeorm';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { chargeOf, commandOf, SqlEngine, tableOf } from '../support/sql-engines.js';

/** Fails the next statement before it is sent. Writes are prepared, and do not pass through here. */
const loseNextConnection = (dataSource) =>
  jest
    .spyOn(Object.getPrototypeOf(dataSource.createQueryRunner()), 'query')
    .mockRejectedValueOnce(new QueryRunnerAlreadyReleasedError());

describeWith('postgres', 'PostgreSQL in trouble', (server) => {
  const engine = new SqlEngine('postgres', () => server().url);
  afterEach(() => jest.restoreAllMocks());

  it('does not repeat a write when the connection is lost before the parts of a long log are read', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    const [long, bystander] = ['long', 'bystander'].map((client) => [chargeOf({ client })]);
    await store.execute(commandOf('consume', long));
    await tableOf(dataSource, engine.table).update({ state: '1'.repeat(60_000) });
    const lose = loseNextConnection(dataSource);

    await Promise.allSettled(
      [long, bystander].map((charges) => store.execute(commandOf('consume', charges))),
    );

    expect(lose.mock.calls[0][0]).toMatch(/^SELECT/);
    expect(await store.execute(commandOf('peek', bystander))).toMatchObject({ outcomes: [{ used: 1 }] });
  });

  it('declares no outage when the search for a held row has to be tried again', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource, {}, { timeoutMs: 2000 });
    const consume = () => store.execute(commandOf('consume', [chargeOf()]));
    await consume();
    await engine.hold(`UPDATE ${engine.table} SET spent = spent`);
    await expect(consume()).rejects.toMatchObject({ reason: 'locked' });
    const lose = loseNextConnection(dataSource);

    await expect(consume()).rejects.toMatchObject({ reason: 'locked' });
    expect(lose).toHaveBeenCalled();
  });

  it('leaves only one connection behind when a node with no checks polls a table that is locked', async () => {
    const store = await engine.openStore(await engine.open(), {}, { timeoutMs: 100 });
    const observer = await engine.open();
    const { release } = await engine.hold(`LOCK TABLE ${engine.table}`);
    const waiting = (text: string) =>
      observer.query(`SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE $1`, [
        text,
      ]);

    await expect(store.records.list('overrides')).rejects.toThrow('stopped answering');
    const next = store.records.list('overrides');

    // The next call waits at the check of the columns, which the server cuts short, and not at another read.
    await eventually(async () => expect(await waiting(`%${engine.table}%WHERE 1 = 0`)).toHaveLength(1));
    expect(await waiting(`SELECT "state" FROM%${engine.table}%`)).toHaveLength(1);
    await release();
    expect(await next).toEqual([]);
  });
});
