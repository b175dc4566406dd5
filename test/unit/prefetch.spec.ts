import type { RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const RATES = [
  { strategy: 'fixedWindow' },
  { strategy: 'slidingWindow' },
  { strategy: 'tokenBucket' },
  { period: 'month' },
] as const;

async function start(policy: RateLimiterOptions = {}) {
  const { storage, link, commands } = fakeStore();
  const options = { maxRequests: 10_000, prefetch: 100, storage, ...policy };
  const started = await startLimiter(options);
  const { limiter, clock } = started;
  const join = async (more = {}) => (await startLimiter({ ...options, clock: clock.now, ...more })).limiter;
  const observer = await join({ prefetch: 0 });
  const stored = async (limits?: string) => (await observer.peek('a', limits)).used;
  const admitted = async (count: number, node = limiter, limits?: string[]) => {
    let sum = 0;
    for (let i = 0; i < count; i++) sum += Number((await node.consume('a', limits)).allowed);
    await pass(0);
    return sum;
  };
  return { ...started, link, commands, join, observer, stored, admitted };
}

describe.each(RATES)('with %j', (policy) => {
  it('a busy client is admitted with few calls, on units that were recorded first', async () => {
    const { limiter, commands, stored, admitted } = await start(policy);
    expect(await admitted(2000)).toBe(2000);
    expect(commands.length).toBeLessThan(70);
    expect(await limiter.consume('a')).toMatchObject({ used: 2001, remaining: 7999, degraded: false });
    expect(await stored()).toBeGreaterThan(2001);
    expect(await stored()).toBeLessThanOrEqual(2101);
  });

  it.each([
    ['within a second', () => pass(1000)],
    ['at flush()', (limiter) => limiter.flush()],
    ['at close()', (limiter) => limiter.close()],
    ['before a peek', (limiter) => limiter.peek('a')],
  ])('what is unused goes back %s', async (_, finish) => {
    const { limiter, stored, admitted } = await start(policy);
    await admitted(300);
    await finish(limiter);
    expect(await stored()).toBe(300);
  });

  it('one process admits exactly its limit, one by one or all at once', async () => {
    const { limiter, admitted } = await start({ ...policy, maxRequests: 1000, blockSeconds: 60 });
    expect(await admitted(400)).toBe(400);
    const burst = await Promise.all(Array.from({ length: 700 }, () => limiter.consume('a')));
    expect(burst.filter(({ allowed }) => allowed)).toHaveLength(600);
  });

  it('refunds and settlements go by real use', async () => {
    const { limiter, stored, admitted } = await start(policy);
    await admitted(300);
    const decisions = await Promise.all([1, 2, 3].map(() => limiter.consume('a', undefined, { cost: 5 })));
    await limiter.refund(decisions[0]);
    await limiter.settle(decisions[1], 2);
    await limiter.settle(decisions[2], 50);
    expect((await limiter.consume('a')).used).toBe(353);
    await limiter.flush();
    expect(await stored()).toBe(353);
  });

  it('a block, a reset and an override hold at once', async () => {
    const { limiter, stored, admitted } = await start(policy);
    await admitted(300);
    await limiter.block('a', 60);
    expect(await admitted(5)).toBe(0);
    await limiter.reset('a');
    expect(await admitted(200)).toBe(200);
    await limiter.override('a', 'default', { maxRequests: 203 });
    expect(await admitted(10)).toBe(3);
    expect(await stored()).toBe(203);
  });
});

it('a quiet client, and one near its limit, are checked with one call each', async () => {
  const { limiter, commands, admitted } = await start({ policies: { small: { maxRequests: 20 } } });
  for (let i = 0; i < 20; i++) await Promise.all([admitted(1), pass(400)]);
  await admitted(20, limiter, ['small']);
  expect(commands.map(({ kind, charges }) => [kind, charges[0].cost])).toEqual(
    Array(40).fill(['consume', 1]),
  );
});

it('takes about what the client used in the last second', async () => {
  const { stored, admitted } = await start();
  await admitted(12);
  expect(await stored()).toBeLessThanOrEqual(24);
});

it('uses no unit of one window in the next', async () => {
  const { clock, stored, admitted } = await start();
  clock.advance(59_990);
  await admitted(300);
  clock.advance(10);
  await admitted(1);
  await pass(1000);
  expect(await stored()).toBe(1);
});

it('uses no unit that was recorded a second ago', async () => {
  const { limiter, clock, observer, admitted } = await start();
  await admitted(300);
  await observer.block('a', 60);
  clock.advance(1000);
  expect((await limiter.consume('a')).allowed).toBe(false);
});

it('eight processes never exceed a cap, and the store agrees', async () => {
  const { join, stored, admitted } = await start({ maxRequests: 6000 });
  const nodes = await Promise.all(Array.from({ length: 8 }, () => join()));
  let sum = 0;
  for (let round = 0; round < 80; round++) {
    for (const node of nodes) sum += await admitted(12, node);
    await pass(50);
  }
  await Promise.all(nodes.map((node) => node.close()));
  expect([sum >= 5940 && sum <= 6000, await stored()]).toEqual([true, sum]);
});

it('a request that another limit refuses uses no unit', async () => {
  const { limiter, stored, admitted } = await start({ policies: { few: { maxRequests: 3, prefetch: 0 } } });
  await admitted(300);
  expect(await admitted(10, limiter, ['default', 'few'])).toBe(3);
  const { limits } = await limiter.consume('a', ['default', 'few']);
  expect(limits).toMatchObject([{ allowed: true, used: 303 }, { allowed: false }]);
  await limiter.flush();
  expect([await stored(), await stored('few')]).toEqual([303, 3]);
});

it('in an outage the units in hand are used first, and the store gets the rest', async () => {
  const { limiter, link, stored, admitted } = await start({ maxRequests: 1000 });
  await admitted(300);
  link.before = () => Promise.reject(Object.assign(new Error('shut'), { code: 'ECONNREFUSED' }));
  expect((await limiter.consume('a')).degraded).toBe(false);
  expect(await admitted(1000)).toBe(699);
  link.before = () => {};
  await limiter.flush();
  expect(await stored()).toBe(1000);
});

it("under 'deny', an outage admits only what was recorded", async () => {
  const { link, stored, admitted } = await start({ onStoreError: 'deny' });
  await admitted(300);
  const recorded = await stored();
  link.before = fail;
  expect(await admitted(500)).toBe(recorded - 300);
});

it('a threshold goes by real use', async () => {
  const { limiter, eventsOf, admitted } = await start({ thresholds: [0.1] });
  await admitted(999);
  await pass(10);
  expect(eventsOf('threshold')).toHaveLength(0);
  await admitted(1);
  await limiter.flush();
  expect(eventsOf('threshold')).toHaveLength(1);
});

it('a check does not overtake the units that go back for it', async () => {
  const { storage, link } = fakeStore();
  const { limiter } = await startLimiter({ storage, maxRequests: 1000, prefetch: 50, blockSeconds: 600 });
  for (let i = 0; i < 40; i++) await limiter.consume('a');
  link.before = (command) => command?.kind === 'refund' && new Promise((resolve) => setTimeout(resolve, 10));
  const [last] = await Promise.all([limiter.consume('a', undefined, { cost: 960 }), pass(50)]);
  expect(last).toMatchObject({ allowed: true, used: 1000 });
});

it('costs that are often too large to prefetch make no extra calls', async () => {
  const { storage, commands } = fakeStore();
  const { limiter } = await startLimiter({ storage, maxRequests: 1e6, prefetch: 100 });
  for (let i = 0; i < 100; i++) await limiter.consume('a', undefined, { cost: i % 2 ? 500 : 1 });
  expect(commands).toHaveLength(100);
});

it('does nothing on memory', async () => {
  const { limiter } = await startLimiter({ maxRequests: 1000, prefetch: 100 });
  for (let i = 0; i < 300; i++) await limiter.consume('a');
  expect((await limiter.peek('a')).used).toBe(300);
});

it('is refused with concurrency, unless it is inherited', async () => {
  await expect(start({ strategy: 'concurrency' })).rejects.toThrow(/Invalid prefetch: 100 .*Leave it out/);
  await expect(start({ policies: { jobs: { strategy: 'concurrency' } } })).resolves.toBeDefined();
  await expect(start({ prefetch: -1 })).rejects.toThrow(/Invalid prefetch: -1/);
});

it('takes units from the fifth request in a second, whatever the cost', async () => {
  const { limiter, stored } = await start({ prefetch: 1000 });
  const storedAfterEach = [];
  for (let i = 0; i < 5; i++) {
    await limiter.consume('a', undefined, { cost: 10 });
    await pass(0);
    storedAfterEach.push(await stored());
  }
  expect(storedAfterEach).toEqual([10, 20, 30, 40, 100]);
});

it('takes no more units once the limiter has closed', async () => {
  const { limiter, stored, admitted } = await start();
  await admitted(4);
  await Promise.all([limiter.consume('a'), limiter.close()]);
  await pass(0);
  expect(await stored()).toBe(5);
});

it("gives back a bucket's units under the maximum that they were taken with", async () => {
  const { limiter, stored, admitted } = await start({
    strategy: 'tokenBucket',
    maxRequests: 400,
    windowSeconds: 31_536_000,
    prefetch: 25,
  });
  for (let i = 0; i < 5; i++) await limiter.consume('a', undefined, { cost: 2 });
  await pass(0);
  await admitted(3);
  await limiter.override('a', 'default', { maxRequests: 100 });
  await admitted(1);
  await limiter.flush();
  expect(await stored()).toBe(14);
});
