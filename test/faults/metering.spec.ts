import { once } from 'node:events';
import { ManualClock } from 'nestjs-rate-limits/testing';
import { describeSharedEngines } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { startLimiter } from '../support/limiter.js';
import { ask, forkNode } from './nodes.js';
import { connectTo, describeStores } from './rig.js';

const PATIENT = { storeTimeoutMs: 30_000 };

describeSharedEngines((place, target) => {
  it('meters one customer across two nodes', async () => {
    const shared = place();
    const clock = new ManualClock(Date.parse('2027-02-10T00:00Z'));
    const policies = {
      plan: {
        period: 'month',
        anchor: Date.parse('2027-01-31T09:30Z'),
        maxRequests: 1000,
        thresholds: [0.8],
      },
      usage: { period: 'year', maxRequests: Infinity },
      jobs: { strategy: 'concurrency', maxRequests: 1 },
    } as const;
    const start = async () =>
      startLimiter({ ...PATIENT, storage: (await connectTo(shared)).store, clock: clock.now, policies });
    const [here, there] = [await start(), await start()];
    const all = Object.keys(policies);

    const decision = await here.limiter.consume('a', all);
    expect(await there.limiter.consume('a', all)).toMatchObject({ allowed: false, policy: 'jobs' });
    await here.limiter.settle(decision, { plan: 1500, usage: 5e9 });
    await here.limiter.release(decision);
    expect((await there.limiter.peek('a', all)).limits).toMatchObject([
      { allowed: false, used: 1500, resetAtMs: Date.parse('2027-02-28T09:30Z') },
      { used: 5e9 },
      { used: 0 },
    ]);
    expect([...here.eventsOf('threshold'), ...there.eventsOf('threshold')]).toHaveLength(1);

    await here.limiter.override('a', 'plan', { maxRequests: 2000, reason: 'it\'s \\ "paid" ☃' });
    expect(await there.limiter.overrides()).toEqual(await here.limiter.overrides());
    expect(await there.limiter.consume('a', 'plan')).toMatchObject({ remaining: 499, degraded: false });
    await Promise.all([here.limiter.close(), there.limiter.close()]);
  });

  it('fires each threshold once among three racing nodes, and again after a reset', async () => {
    const shared = place();
    const clock = new ManualClock(Date.parse('2027-02-10T00:00Z'));
    const plan = { period: 'month', maxRequests: 100, cost: 7, thresholds: [0.5, 0.8, 1] } as const;
    const start = async () =>
      startLimiter({ ...PATIENT, storage: (await connectTo(shared)).store, clock: clock.now, ...plan });
    const nodes = [await start(), await start(), await start()];
    const sharesAfterRace = async () => {
      const calls = Array.from({ length: 30 }, (_, i) => () => nodes[i % 3].limiter.consume('racer'));
      // Within one process, a Prisma client that waits for SQLite's lock keeps its holder from running.
      if (target === 'prismaSqlite') for (const call of calls) await call();
      else await Promise.all(calls.map((call) => call()));
      expect(nodes.flatMap(({ logs }) => logs)).toEqual([]);
      return nodes.flatMap(({ eventsOf }) => eventsOf('threshold').map(({ share }) => share)).sort();
    };

    expect(await sharesAfterRace()).toEqual([0.5, 0.8, 1]);
    await nodes[0].limiter.reset('racer');
    // The other nodes repeat their refusals for a second.
    clock.advance(1000);
    expect(await sharesAfterRace()).toEqual([0.5, 0.5, 0.8, 0.8, 1, 1]);
    await Promise.all(nodes.map(({ limiter }) => limiter.close()));
  });
});

describeStores(({ place }) => {
  it('frees the places of a process that is killed, with no call from anyone', async () => {
    const shared = place();
    const jobs = { name: 'jobs', strategy: 'concurrency', maxRequests: 2, leaseSeconds: 3 } as const;
    const { limiter } = await startLimiter({
      ...PATIENT,
      storage: (await connectTo(shared)).store,
      clock: undefined,
    });
    const node = forkNode();
    await ask(node, 'connect', shared, 0);
    await ask(node, 'start');
    await ask(node, 'check', 'consume', ['a', 'a'], jobs);
    expect(await limiter.consume('a', jobs)).toMatchObject({ allowed: false, used: 2 });

    node.kill('SIGKILL');
    await once(node, 'exit');

    await eventually(async () => expect((await limiter.peek('a', jobs)).used).toBe(0), 20_000);
    await limiter.close();
  });
});
