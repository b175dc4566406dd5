import { AsyncLocalStorage, createHook } from 'node:async_hooks';
import { once } from 'node:events';
import { TypeOrmModule } from '@nestjs/typeorm';
import type { Place } from '../support/engines.js';
import { startService } from '../support/app.js';
import { isTypeOrm } from '../support/stores.js';
import { ask, forkNode } from './nodes.js';
import { BUDGET, connectTo, describeEveryStore, remainingOf, startOn, TIMEOUT_MS, times } from './rig.js';

/** Where timers were made in the async context of `work`, which they would keep alive. */
async function timersMadeBy(work: () => Promise<unknown>): Promise<string[]> {
  const request = new AsyncLocalStorage<boolean>();
  const stacks: string[] = [];
  const hook = createHook({
    init(_id, type) {
      if (type === 'Timeout' && request.getStore()) stacks.push(new Error().stack!);
    },
  }).enable();
  await request.run(true, work).finally(() => [hook, request].forEach((tracker) => tracker.disable()));
  return stacks;
}

function itLetsTheProcessExit(place?: () => Place) {
  it.each([
    ['after app.close()', true],
    ['when the app is never closed', false],
  ])('lets the process exit %s', async (_, closesApp) => {
    const node = forkNode();
    if (place) await ask(node, 'connect', place(), 0);
    await ask(node, 'start');
    const decisions = await ask(node, 'check', 'consume', ['a', 'a'], { ...BUDGET, maxRequests: 1 });
    expect(decisions).toMatchObject([{ allowed: true }, { allowed: false, degraded: false }]);

    await ask(node, 'letGo', closesApp);
    node.disconnect();

    expect(await once(node, 'exit')).toEqual([0, null]);
  });
}

describe('in memory', () => {
  itLetsTheProcessExit();

  it('makes no timer during a check, where the test would see one', async () => {
    const { service } = await startService({ maxRequests: 1, blockSeconds: 5 });
    expect(await timersMadeBy(() => Promise.all(times(3, () => service.consume('a'))))).toEqual([]);
    expect(await timersMadeBy(async () => clearTimeout(setTimeout(() => {})))).toHaveLength(1);
  });
});

describeEveryStore(({ target, server, place }) => {
  itLetsTheProcessExit(place);

  it("finishes the checks in flight at shutdown, and leaves the app's connection open", async () => {
    const shared = place();
    const limit = { maxRequests: 1000 };
    const { app, service, client, dataSource, ping, logs } = await startOn(await connectTo(shared), {
      storeTimeoutMs: 30_000,
    });
    let recorded = 0;
    times(600, () => service.consume('a', limit).then(({ degraded }) => degraded || recorded++));

    await app.close();

    expect(recorded).toBe(600);
    expect(logs).toEqual([]);
    expect(await (client?.ping() ?? ping?.() ?? dataSource!.query('SELECT 1'))).toBeTruthy();
    const next = await startOn(await connectTo(shared));
    expect(await remainingOf(next.service, 'a', limit)).toBe(400);
  });

  it('makes no timer during a check, up or down, and shuts down while the store is frozen', async () => {
    const { app, service } = await startOn(await connectTo(place()), { maxRequests: 1, blockSeconds: 5 });

    const timers = await timersMadeBy(async () => {
      await service.refund(await service.consume('a'));
      for (let i = 0; i < 3; i++) await service.consume('a');
      await service.reset('a');
      server().freeze();
      expect(await service.consume('a')).toMatchObject({ degraded: true });
    });
    expect(timers).toEqual([]);

    const startMs = performance.now();
    await Promise.all([service.consume('b'), app.close()]);
    expect(performance.now() - startMs).toBeLessThan(8 * TIMEOUT_MS);
  });

  if (!isTypeOrm(target)) return;

  it('finishes the checks in flight before TypeOrmModule closes its DataSource', async () => {
    const imports = [TypeOrmModule.forRoot({ type: target as 'postgres' | 'mariadb', url: server().url })];
    const { module, service } = await startService(
      { storage: 'database', storeTimeoutMs: 30_000 },
      { imports },
    );
    const checks = Promise.all(times(600, (client) => service.consume(client)));

    await module.close();

    expect((await checks).filter(({ degraded }) => degraded)).toEqual([]);
  });
});
