import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const TWO_AT_A_TIME = { strategy: 'concurrency', maxRequests: 2, clock: undefined } as const;

describe.each(['memory', 'a shared store'])('places on %s', (where) => {
  const start = (options: object = {}) =>
    startLimiter({
      ...TWO_AT_A_TIME,
      storage: where === 'memory' ? 'memory' : fakeStore().storage,
      ...options,
    });

  it('are refused with a hint of one second, and given back once', async () => {
    const { limiter } = await start();
    const first = await limiter.consume('a');
    await limiter.consume('a');
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, used: 2, retryAfterMs: 1000 });
    expect((await limiter.consume('a', undefined, { cost: 3 })).retryAfterMs).toBe(1000);

    await limiter.release(first);
    expect((await limiter.consume('a')).allowed).toBe(true);
    await limiter.release(first);
    expect((await limiter.consume('a')).allowed).toBe(false);
  });

  it('are taken with the other limits or not at all, and released without them', async () => {
    const { limiter } = await start({ policies: { rate: { windowSeconds: 3600, maxRequests: 1 } } });
    const both = ['default', 'rate'];
    const first = await limiter.consume('a', both);
    await limiter.consume('a', both);
    expect((await limiter.peek('a')).used).toBe(1);
    await limiter.release(first);
    expect((await limiter.peek('a', both)).limits).toMatchObject([{ used: 0 }, { used: 1 }]);
  });

  it('are held for as long as the work takes, and lost with a warning if they lapse', async () => {
    const { limiter, eventsOf, logs } = await start();
    await limiter.consume({ ip: '203.0.113.1' });
    await pass(600_000);
    expect((await limiter.peek({ ip: '203.0.113.1' })).used).toBe(1);
    expect(eventsOf('leaseLost')).toEqual([]);

    jest.setSystemTime(Date.now() + 30_000);
    await pass(60_000);
    expect((await limiter.peek({ ip: '203.0.113.1' })).used).toBe(0);
    expect(eventsOf('leaseLost')).toEqual([{ type: 'leaseLost', policy: 'default', client: '203.0.113.1' }]);
    expect(logs).toEqual([expect.stringMatching(/place of 203.0.113.1 .* lapsed/)]);
  });
});

describe('places that nodes share', () => {
  async function start(options: object = {}) {
    const store = fakeStore();
    const all = { ...TWO_AT_A_TIME, storage: store.storage, ...options };
    return { ...store, there: (await startLimiter(all)).limiter, ...(await startLimiter(all)) };
  }

  it('come free at once on every node, since no refusal is cached', async () => {
    const { limiter, there } = await start();
    const held = await there.consume('a', undefined, { cost: 2 });
    await limiter.consume('a');
    await there.release(held);
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  it('are renewed together every third of the lease, until they are given back', async () => {
    const { limiter, commands } = await start({ leaseSeconds: 9 });
    const renewals = async (ms: number) => ((commands.length = 0), await pass(ms), commands.length);
    const first = await limiter.consume('a');
    await pass(1000);
    const second = await limiter.consume('b');
    expect([await renewals(1999), await renewals(1), await renewals(3000)]).toEqual([0, 2, 2]);
    await Promise.all([limiter.release(first), limiter.refund(second)]);
    expect(await renewals(60_000)).toBe(0);
  });

  it('are given back after an outage, however long they were held', async () => {
    const { limiter, there, link } = await start();
    const held = await limiter.consume('a');
    await pass(41_000);
    link.before = fail;
    await limiter.release(held);
    await pass(500);
    link.before = () => {};
    await pass(1000);
    expect((await there.peek('a')).used).toBe(0);
  });

  it('that were taken and given back in an outage never reach the store', async () => {
    const { limiter, link, commands } = await start();
    link.before = fail;
    for (let i = 0; i < 3; i++) await limiter.release(await limiter.consume('a'));
    await limiter.consume('a');
    commands.length = 0;
    link.before = () => {};
    await pass(2000);
    expect(commands.filter(({ kind }) => kind === 'spend')).toHaveLength(1);
  });

  it('are not renewed without pause when the lease is very long', async () => {
    const { limiter, commands } = await start({ leaseSeconds: 90 * 86_400 });
    await limiter.consume('a');
    await pass(1000);
    expect(commands).toHaveLength(1);
  });

  it('of a node that has gone are free after the lease', async () => {
    const { limiter, there } = await start();
    await there.consume('a', undefined, { cost: 2 });
    await there.close();
    await pass(29_999);
    expect((await limiter.consume('a')).allowed).toBe(false);
    await pass(1);
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  it('count in an outage, and the store learns which are held and which were given back', async () => {
    const { limiter, there, link, eventsOf } = await start({ maxRequests: 4 });
    await there.consume('a');
    const before = await limiter.consume('a');
    link.before = fail;
    const during = [await limiter.consume('a'), await limiter.consume('a'), await limiter.consume('a')];
    expect(during.map(({ allowed }) => allowed)).toEqual([true, true, false]);
    await Promise.all([limiter.release(before), limiter.release(during[0])]);
    await pass(12_000);

    link.before = () => {};
    await pass(60_000);
    expect((await there.peek('a')).used).toBe(2);
    await limiter.release(during[1]);
    expect((await there.peek('a')).used).toBe(1);
    expect(eventsOf('leaseLost')).toEqual([]);
  });
});
