import { setImmediate as turn } from 'node:timers/promises';
import { eventually } from '../support/eventually.js';
import { chargeOf, commandOf, describeServerEngines } from '../support/sql-engines.js';

const stall = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

describeServerEngines((engine) => {
  it('closes on a server that hangs, without waiting for work that nobody wants', async () => {
    const { relay, dataSource } = await engine.openRelayed();
    // The watchdog would wait for half an hour.
    const store = await engine.openStore(dataSource, {}, { timeoutMs: 600_000 });
    relay.losesRequests = true;
    const command = commandOf('consume', [chargeOf()]);
    const work = Promise.allSettled([store.execute(command), store.records.list('overrides')]);
    await turn();
    command.abandoned = true;

    await store.close();

    expect(await work).toMatchObject([{ status: 'rejected' }, { status: 'rejected' }]);
    relay.losesRequests = false;
    relay.cut();
  });

  it('answers checks while a call for records hangs, and takes no third connection', async () => {
    const dataSource = await engine.open();
    const store = await engine.openStore(dataSource);
    const record = { id: '0'.repeat(32), text: 'first', expiresAtMs: undefined };
    await store.records.put('overrides', record);
    const { release } = await engine.hold(
      `UPDATE ${engine.table} SET spent = spent WHERE store_key = 'ro${record.id}'`,
    );
    const borrow = jest.spyOn(dataSource, 'createQueryRunner');

    const put = store.records.put('overrides', { ...record, text: 'second' });
    const list = store.records.list('overrides');
    await eventually(() => expect(borrow).toHaveBeenCalled());
    expect(await store.execute(commandOf('consume', [chargeOf()]))).toMatchObject({
      outcomes: [{ fits: true }],
    });
    expect(borrow.mock.results.filter(({ value }) => !value.isReleased)).toHaveLength(1);

    await release();
    expect(await Promise.all([put, list])).toEqual([undefined, ['second']]);
  });

  it('degrades nothing while the event loop is busy in turns of 120 ms', async () => {
    const { service } = await engine.start({ strategy: 'tokenBucket', storeTimeoutMs: 1000 });
    const checks: ReturnType<typeof service.consume>[] = [];
    for (let index = 0; index < 12; index++) {
      checks.push(service.consume(index % 3 ? index : 'regular'));
      await turn();
      stall(120);
    }
    expect((await Promise.all(checks)).filter(({ degraded }) => degraded)).toEqual([]);
  });

  it('does not charge a write that reaches the server after its caller has left', async () => {
    const { relay, dataSource } = await engine.openRelayed();
    const store = await engine.openStore(dataSource, {}, { timeoutMs: 400 });
    for (const strategies of [['fixedWindow'], ['tokenBucket'], ['fixedWindow', 'tokenBucket']] as const) {
      const charges = strategies.map((strategy) => chargeOf({ strategy, client: strategies.join() }));
      await store.execute(commandOf('consume', charges));
      const late = commandOf('consume', charges);
      relay.onRequest = () => {
        relay.onRequest = undefined;
        stall(400);
        late.abandoned = true;
      };

      await expect(store.execute(late)).rejects.toMatchObject({ reason: 'abandoned' });
      const { outcomes } = await store.execute(commandOf('peek', charges));
      expect(outcomes).toMatchObject(strategies.map(() => ({ remaining: 4 })));
    }
  });
});
