import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import { isRedis } from '../support/stores.js';
import { connectTo, describeStores, remainingOf, startOn, times } from './rig.js';

const LANES = 100;
/** On the store's own clock, as in production, and with time to spare on a busy machine. */
const OPTIONS = { clock: undefined, storeTimeoutMs: 30_000 };

async function flood(count: number, check: (index: number) => Promise<boolean>): Promise<number> {
  let [sent, matched] = [0, 0];
  const lane = async () => {
    while (sent < count) {
      if (await check(sent++)) matched++;
      await turn();
    }
  };
  await Promise.all(times(LANES, lane));
  return matched;
}

describeStores(({ target, place }) => {
  it('asks the store about once a second for 100,000 requests from one refused client', async () => {
    const { service, store } = await startOn(await connectTo(place()), OPTIONS);
    await Promise.all(times(11, () => service.consume('abuser')));
    const execute = jest.spyOn(store, 'execute');
    const startMs = performance.now();

    const refused = await flood(100_000, async (index) => {
      // However fast the machine, the flood outlasts what is remembered.
      if (index === 50_000) await sleep(1100);
      const { allowed, degraded } = await service.consume('abuser');
      return !allowed && !degraded;
    });

    expect(refused).toBe(100_000);
    expect(execute).toHaveBeenCalled();
    expect(execute.mock.calls.length).toBeLessThanOrEqual(1 + (performance.now() - startMs) / 500);
  });

  it('shows a reset made on another node within a second', async () => {
    const shared = place();
    const here = await startOn(await connectTo(shared), OPTIONS);
    const there = await startOn(await connectTo(shared), OPTIONS);
    await Promise.all(times(10, () => here.service.consume('a')));
    expect(await here.service.consume('a')).toMatchObject({ allowed: false });

    await there.service.reset('a');
    await sleep(1010);

    expect(await here.service.consume('a')).toMatchObject({ allowed: true, remaining: 9 });
  });

  if (isRedis(target)) return;

  it('holds at most two connections under a flood of distinct keys', async () => {
    const { service, dataSource } = await startOn(await connectTo(place()), OPTIONS);
    const { master, pool = master } = dataSource!.driver as any;
    const held = new Set();
    let mostHeld = 0;
    pool.on('acquire', (connection) => (mostHeld = Math.max(mostHeld, held.add(connection).size)));
    // pg passes an error before the connection.
    pool.on('release', (...args) => held.delete(args.at(-1)));

    const admitted = await flood(5000, async (index) => {
      const { allowed, degraded } = await service.consume(`client-${index}`);
      return allowed && !degraded;
    });

    expect(admitted).toBe(5000);
    expect([1, 2]).toContain(mostHeld);
    expect(await remainingOf(service, 'client-4999')).toBe(9);
  });
});
