import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers({ now: Date.UTC(2030, 0, 1) }));

/** Ten a second, and empty. */
const BUCKET = { strategy: 'tokenBucket', maxRequests: 10, windowSeconds: 1, maxWaitMs: 5000 };

describe.each(['memory', 'a shared store'])('waiting on %s', (where) => {
  async function start(policy: any = BUCKET) {
    const store = fakeStore();
    const started = await startLimiter({
      clock: undefined,
      storage: where === 'memory' ? 'memory' : store.storage,
      ...policy,
    });
    const { limiter } = started;
    const taken = await limiter.consume('a', 'default', { cost: policy.maxRequests });
    const startMs = Date.now();
    const ends: string[] = [];
    /** Notes how and when a call ends. */
    const call = (name: string, options: object = {}, limits: any = 'default', client = 'a') =>
      limiter.consume(client, limits, options).then(
        (decision) => (
          ends.push(`${name} ${decision.allowed ? 'in' : 'out'} ${Date.now() - startMs}`),
          decision
        ),
        (reason) => (ends.push(`${name} ${reason} ${Date.now() - startMs}`), undefined!),
      );
    return { ...started, ...store, taken, ends, call };
  }

  it('serves mixed costs in order, each at its time, with one event and no polling', async () => {
    const { call, ends, commands, events } = await start();
    [5, 1, 3].forEach((cost) => void call(`${cost}`, { cost }));
    await pass(5000);
    expect(ends).toEqual(['5 in 500', '1 in 600', '3 in 900']);
    expect(commands.length).toBeLessThanOrEqual(1 + 3 * 3);
    expect(events.map(({ type }) => type)).toEqual(Array(4).fill('allowed'));
  });

  it('lets no call jump the queue, but leaves other budgets and free calls alone', async () => {
    const { limiter, call, ends } = await start();
    void call('big', { cost: 5 });
    await pass(200);
    expect(await call('hasty', { maxWaitMs: 0 })).toMatchObject({ retryAfterMs: 400, remaining: 0 });
    expect((await limiter.peek('a')).allowed).toBe(false);
    await Promise.all([
      call('free', { cost: 0, maxWaitMs: 0 }),
      call('other', { maxWaitMs: 0 }, 'default', 'b'),
    ]);
    void call('small');
    await pass(1000);
    expect(ends).toEqual(['hasty out 200', 'free in 200', 'other in 200', 'big in 500', 'small in 600']);
  });

  it.each([
    [BUCKET, 4, ['3 out 0', '1 in 400', '2 in 800']],
    [{ ...BUCKET, strategy: 'fixedWindow' }, 5, ['3 out 0', '1 in 1000', '2 in 1000']],
    [{ ...BUCKET, strategy: 'slidingWindow' }, 5, ['3 out 0', '1 in 1000', '2 in 1000']],
  ])('refuses at once a call that cannot make its deadline: %#', async (policy, cost, expected) => {
    const { call, ends } = await start(policy);
    for (const name of ['1', '2', '3']) void call(name, { cost, maxWaitMs: 1000 });
    await pass(5000);
    expect(ends).toEqual(expected);
  });

  it('refuses at once a cost that never fits, and goes by the least patient limit that refuses', async () => {
    const policies = { strict: { maxRequests: 1, maxWaitMs: 0 } };
    const { call, ends } = await start({ ...BUCKET, policies });
    await call('huge', { cost: 11 });
    void call('first', {}, ['default', 'strict']);
    await pass(100);
    await call('second', {}, ['default', 'strict']);
    expect(ends).toEqual(['huge out 0', 'first in 100', 'second out 100']);
  });

  it('moves the others up when a waiter is cancelled, and charges it nothing', async () => {
    const { limiter, call, ends } = await start();
    const [first, middle] = [new AbortController(), new AbortController()];
    void call('first', { cost: 5, signal: first.signal });
    void call('middle', { cost: 5, signal: middle.signal });
    void call('last', { cost: 2 });
    await pass(50);
    middle.abort('cancelled');
    await pass(50);
    first.abort('cancelled');
    await pass(100);
    await call('late', { signal: first.signal });
    expect(ends).toEqual(['middle cancelled 50', 'first cancelled 100', 'last in 200', 'late cancelled 200']);
    expect((await limiter.peek('a')).used).toBe(10);
  });

  it('hands a freed place to the first waiter at once, and gives up at the deadline', async () => {
    const { limiter, taken, call, ends } = await start({
      strategy: 'concurrency',
      maxRequests: 1,
      maxWaitMs: 1000,
    });
    for (const name of ['1', '2', '3']) void call(name);
    await pass(30);
    expect((await call('hasty', { maxWaitMs: 0 })).retryAfterMs).toBe(1000);
    await limiter.release(taken);
    await pass(2000);
    expect(ends.sort()).toEqual(['1 in 30', '2 out 1000', '3 out 1000', 'hasty out 30']);
  });

  it('serves a call on two budgets that later calls would take in turn', async () => {
    const { limiter, taken, call, ends } = await start({
      strategy: 'concurrency',
      maxRequests: 1,
      maxWaitMs: 5000,
      policies: { other: {} },
    });
    const other = await limiter.consume('a', 'other');
    void call('both', {}, ['default', 'other']);
    await pass(10);
    await limiter.release(taken);
    await pass(10);
    void call('later');
    await pass(10);
    await limiter.release(other);
    await pass(10);
    expect(ends).toEqual(['both in 30']);
  });

  it('does not keep one budget from others through a long wait for another', async () => {
    const { limiter, call, ends } = await start({
      ...BUCKET,
      policies: { slow: { maxRequests: 1, windowSeconds: 4 } },
    });
    void call('both', {}, ['default', 'slow']);
    await pass(0);
    await limiter.consume('a', 'slow');
    await pass(200);
    await call('other');
    await pass(4000);
    expect(ends).toEqual(['other in 200', 'both in 4000']);
  });

  it('holds waiters to an override', async () => {
    const { limiter, call, ends } = await start();
    for (const name of ['1', '2']) void call(name);
    await pass(10);
    await limiter.override(null, 'default', { maxRequests: 0 });
    await pass(0);
    expect(ends.sort()).toEqual(['1 out 10', '2 out 10']);
  });

  it('refuses a flood behind a waiter without asking the store', async () => {
    const { call, commands } = await start();
    void call('waiter');
    await pass(0);
    commands.length = 0;
    for (let i = 0; i < 50; i++)
      expect(await call('hasty', { maxWaitMs: 0 })).toMatchObject({ used: 10, degraded: false });
    expect(commands).toEqual([]);
  });

  it('wakes for a reset', async () => {
    const { limiter, call, ends } = await start();
    void call('1', { cost: 10 });
    await pass(10);
    await limiter.reset('a');
    await pass(0);
    expect(ends).toEqual(['1 in 10']);
  });

  it('starts a block only with the final refusal', async () => {
    const { call, ends } = await start({ ...BUCKET, blockSeconds: 60 });
    void call('patient');
    await pass(100);
    expect((await call('hasty', { maxWaitMs: 10 })).retryAfterMs).toBe(60_000);
    expect(ends).toEqual(['patient in 100', 'hasty out 100']);
  });

  it('has room for 1,000 on a budget, and refuses them all at shutdown', async () => {
    const { limiter, call, ends } = await start({ ...BUCKET, maxWaitMs: 1e6 });
    const { signal } = new AbortController();
    const calls = Promise.all(Array.from({ length: 1002 }, (_, index) => call(`${index}`, { signal })));
    await pass(0);
    expect(ends).toEqual(['1000 out 0', '1001 out 0']);
    await limiter.close();
    expect((await calls).filter(({ allowed }) => allowed)).toEqual([]);
  });
});

it('at most 10,000 wait in a process', async () => {
  const { limiter, eventsOf } = await startLimiter({ clock: undefined, maxRequests: 1, maxWaitMs: 60_000 });
  for (let i = 0; i < 2 * 10_003; i++) void limiter.consume(i >> 1);
  await pass(0);
  expect(eventsOf('refused')).toHaveLength(3);
});

it("a waiter follows the app's clock when it jumps", async () => {
  const { limiter, clock } = await startLimiter({ maxRequests: 1, maxWaitMs: 60_000 });
  await limiter.consume('a');
  const waiting = limiter.consume('a');
  clock.advance(60_000);
  await pass(20);
  expect((await waiting).allowed).toBe(true);
});

it("a waiter finds a place that another node freed, and waits for no outage under 'deny'", async () => {
  const { storage, link } = fakeStore();
  const options = {
    storage,
    strategy: 'concurrency',
    maxRequests: 1,
    maxWaitMs: 5000,
    onStoreError: 'deny',
  } as const;
  const [{ limiter }, { limiter: there }] = [await startLimiter(options), await startLimiter(options)];
  const held = await there.consume('a');
  const waiting = limiter.consume('a');
  await pass(0);
  await there.release(held);
  await pass(100);
  expect((await waiting).allowed).toBe(true);
  link.before = fail;
  expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true });
});

it('a call that is aborted while the store admits it spends nothing', async () => {
  const { storage, link } = fakeStore();
  const { limiter } = await startLimiter({ storage });
  const controller = new AbortController();
  link.after = () => controller.abort('cancelled');
  await expect(limiter.consume('a', undefined, { signal: controller.signal })).rejects.toBe('cancelled');
  expect((await limiter.peek('a')).used).toBe(0);
});

it.each([
  [20, 60, 1040],
  [500, 1, 1500],
])(
  'on a store %d ms away, %d of a queue of 60 are served, together, and all are answered by %d ms',
  async (latencyMs, served, endMs) => {
    const { storage, link } = fakeStore();
    const { limiter, eventsOf } = await startLimiter({
      storage,
      clock: undefined,
      maxRequests: 100,
      windowSeconds: 1,
      maxWaitMs: 1100,
    });
    await limiter.consume('a', undefined, { cost: 100 });
    for (let i = 0; i < 60; i++) void limiter.consume('a');
    await pass(0);
    link.after = () => new Promise((resolve) => setTimeout(resolve, latencyMs));
    await pass(endMs);
    expect([eventsOf('allowed').length - 1, eventsOf('refused').length]).toEqual([served, 60 - served]);
  },
);

it('a call that two queues or two limits hold up goes by the longer wait', async () => {
  const policies = { long: { windowSeconds: 3 }, short: { windowSeconds: 1 } };
  const { limiter } = await startLimiter({ clock: undefined, maxRequests: 1, maxWaitMs: 2000, policies });
  await limiter.consume('a', ['long', 'short']);
  expect(await limiter.consume('a', ['short', 'long'])).toMatchObject({ allowed: false, retryAfterMs: 3000 });

  for (const policy of ['long', 'short']) void limiter.consume('a', policy, { maxWaitMs: 5000 });
  expect((await limiter.consume('a', ['long', 'short'])).retryAfterMs).toBe(6000);
});
