import { CommandSkippedError, type RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, hang, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;
const shut = () => Promise.reject(Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED' }));
const delay = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const hasMarker = (command) => command?.charges.length === 2;

async function start(options: RateLimiterOptions = {}) {
  const { storage, link, commands } = fakeStore();
  const started = await startLimiter({ maxRequests: 1e4, storage, ...options });
  const { limiter, clock } = started;
  const join = () => startLimiter({ maxRequests: 1e4, storage, ...options, clock: clock.now });
  const heal = () => void (link.before = link.after = () => {});
  const flush = (node = limiter) => Promise.all([node.flush(), pass(3000)]);
  const stored = async (client = 'a') => (await (await join()).limiter.peek(client)).used;
  const pending = () => (limiter as any).limiter.ledger.pendingBudgets;
  const consume = async (count: number, client = 'a') => {
    const decisions = [];
    for (let i = 0; i < count; i++) decisions.push(await limiter.consume(client));
    return decisions;
  };
  return { ...started, storage, link, commands, join, heal, flush, stored, pending, consume };
}

describe.each(STRATEGIES)('a %s', (strategy) => {
  it('never has more than its limit standing after a refund from before the outage', async () => {
    const { limiter, link, heal, stored, consume } = await start({ strategy, maxRequests: 3 });
    const [first] = await consume(1);
    link.before = fail;
    await consume(1);
    heal();
    await limiter.refund(first);
    await limiter.flush();
    expect(await stored()).toBe(1);
    expect((await consume(5)).filter(({ allowed }) => allowed)).toHaveLength(2);
  });

  it.each([
    ['finds the port shut', 'before', shut],
    ['is cut on the way', 'before', fail],
    ['never arrives', 'before', hang],
    ['loses its reply', 'after', fail],
    ['is never answered', 'after', hang],
  ] as const)('gets a spend and a refund once when the write-back %s', async (_, moment, fault) => {
    const { limiter, link, join, heal, flush, stored, consume } = await start({ strategy });
    const other = (await join()).limiter;
    const estimate = await limiter.consume('b', undefined, { cost: 4096 });
    await other.consume('b', undefined, { cost: 5000 });
    link.before = shut;
    await consume(1000);
    await other.consume('a', undefined, { cost: 1000 });
    await limiter.settle(estimate, 7);
    heal();
    await other.flush();

    link[moment] = (command) => hasMarker(command) && fault();
    await pass(1400);
    heal();
    await flush();
    expect([await stored('a'), await stored('b')]).toEqual([2000, 5007]);
  });

  it.each([1, -1])('takes back a change of %d that lands after it was sent again', async (sign) => {
    const { storage, link } = fakeStore();
    let isLate = true;
    const execute = async (command) => {
      if (hasMarker(command) && isLate) await ((isLate = false), delay(5000));
      return storage.execute({ ...command, abandoned: false });
    };
    const { limiter } = await startLimiter({ strategy, storage: { ...storage, execute } });
    const [estimate] = await Promise.all([1, 2].map(() => limiter.consume('a', undefined, { cost: 20 })));
    link.before = shut;
    await limiter.settle(estimate, 20 + 5 * sign);
    link.before = () => {};
    await pass(8000);
    expect((await limiter.peek('a')).used).toBe(40 + 5 * sign);
  });
});

it.each([
  [20, { strategy: 'slidingWindow' }],
  [80, { period: 'month' }],
  [150, {}],
  [150, { onStoreError: 'deny' }],
] as const)('a busy budget catches up with a store %d ms away, under %j', async (tripMs, policy) => {
  const { limiter, link, heal, flush, stored } = await start({ ...policy, storeTimeoutMs: 250 });
  const decisions = [];
  for (let ms = 0; ms < 3000; ms += 10) {
    link.before = link.after = () => delay((ms < 300 ? 400 : ms < 800 ? 200 : tripMs) / 2);
    void limiter.consume('a', undefined, { cost: 5 }).then(async (decision) => {
      decisions.push(decision);
      await delay(700);
      await limiter.settle(decision, 2);
    });
    await pass(10);
  }
  heal();
  await pass(1000);
  await flush();
  expect(decisions[0].degraded).toBe(true);
  expect(decisions.slice(-100).filter(({ degraded }) => degraded)).toEqual([]);
  expect(await stored()).toBe(2 * decisions.filter(({ allowed }) => allowed).length);
});

describe('a token bucket whose maximum changes', () => {
  async function override(before: number, cost: number, after: number) {
    const started = await start({ strategy: 'tokenBucket', maxRequests: before });
    const earlier = await started.limiter.consume('a', undefined, { cost });
    await started.limiter.override('a', 'default', { maxRequests: after });
    started.link.before = shut;
    return { ...started, earlier };
  }

  it('gets all of a cost under the new maximum that a refund under the old one follows', async () => {
    const { limiter, earlier, consume, heal, flush, stored } = await override(2, 1, 100);
    await consume(3);
    await limiter.refund(earlier);
    heal();
    await flush();
    expect(await stored()).toBe(3);
  });

  it('gets all of a refund under the old maximum that a cost under the new one follows', async () => {
    const { limiter, earlier, consume, heal, flush, stored } = await override(50, 40, 4);
    await limiter.refund(earlier);
    await consume(3);
    heal();
    await flush();
    expect(await stored()).toBe(3);
  });
});

describe('a sliding log', () => {
  it("gets each cost at its own time among another process's, and can still refund it", async () => {
    const { limiter, link, clock, join, heal, stored, consume } = await start({ strategy: 'slidingWindow' });
    link.before = shut;
    await consume(3);
    clock.advance(10_000);
    const [refunded] = await consume(2);
    clock.advance(10_000);
    heal();
    await (await join()).limiter.consume('a');
    await limiter.flush();
    await limiter.refund(refunded);

    const counts = [];
    for (const ms of [39_999, 1, 10_000, 10_000]) counts.push((clock.advance(ms), await stored()));
    expect(counts).toEqual([5, 2, 1, 0]);
  });

  it('joins the costs of a busy client into steps of a 64th of the window', async () => {
    const { limiter, link, clock, commands, heal, stored } = await start({ strategy: 'slidingWindow' });
    link.before = shut;
    const decisions = [];
    for (let i = 0; i < 1000; i++) decisions.push((clock.advance(50), await limiter.consume('a')));
    heal();
    commands.length = 0;
    await limiter.flush();
    expect(commands.length).toBeLessThanOrEqual(128);
    await limiter.refund(decisions[500]);
    expect(await stored()).toBe(999);
    clock.advance(60_000);
    expect(await stored()).toBe(0);
  });
});

describe('a place', () => {
  const PLACES = { strategy: 'concurrency', maxRequests: 2, leaseSeconds: 3 } as const;

  it('that came and went in an outage costs the store nothing', async () => {
    const { limiter, link, commands, heal, pending } = await start(PLACES);
    link.before = shut;
    for (let i = 0; i < 500; i++) await limiter.release(await limiter.consume('a'));
    expect(pending()).toBe(0);
    heal();
    await pass(1000);
    expect(commands.filter(({ charges }) => charges[0].leaseId)).toHaveLength(3);
  });

  it.each(['local', 'deny'] as const)('is free after a lost reply under %p', async (onStoreError) => {
    const { limiter, link, heal, flush, stored } = await start({ ...PLACES, onStoreError });
    link.after = fail;
    const decision = await limiter.consume('a');
    heal();
    await limiter.release(decision);
    await flush();
    expect(await stored()).toBe(0);
  });

  it('is free even if its release waited for longer than a lease behind a write in doubt', async () => {
    const { limiter, link, clock, heal, flush, stored } = await start(PLACES);
    link.before = shut;
    const decision = await limiter.consume('a');
    heal();
    link.after = (command) => command?.kind === 'spend' && fail();
    await pass(400);
    link.before = shut;
    await limiter.release(decision);
    clock.advance(10_000);
    await pass(2000);
    heal();
    await flush();
    expect(await stored()).toBe(0);
  });

  it('is taken again if its lease lapsed in the store during an outage', async () => {
    const { limiter, link, clock, heal, stored, eventsOf } = await start(PLACES);
    await limiter.consume('a');
    link.before = shut;
    for (let i = 0; i < 10; i++) await (clock.advance(1000), pass(1000));
    heal();
    await pass(3000);
    expect([await stored(), eventsOf('leaseLost')]).toEqual([1, []]);
  });
});

describe('flush() and close()', () => {
  it.each(['flush', 'close'] as const)('%s() writes at once after a second outage', async (finish) => {
    const { limiter, link, heal, stored, consume } = await start();
    link.before = shut;
    await consume(1, 'first');
    heal();
    await pass(500);
    link.before = shut;
    await consume(1000);
    heal();
    await limiter[finish]();
    expect(await stored()).toBe(1000);
  });

  it('flush() outlasts the timeout while it makes progress, and delays no other check', async () => {
    const { limiter, link, heal, stored, pending, consume } = await start();
    link.before = shut;
    for (let i = 0; i < 1000; i++) await consume(1, `client ${i}`);
    heal();
    link.before = () => delay(300);
    const flushed = limiter.flush().then(pending);
    await pass(700);
    const [bystander] = await Promise.all([limiter.consume('bystander'), pass(300)]);
    await pass(3000);
    heal();
    expect([await flushed, bystander.degraded, await stored('client 999')]).toEqual([0, false, 1]);
  });

  it('flush() sends smaller rounds to a store that is too slow for a hundred at once', async () => {
    const { limiter, link, heal, stored, pending, consume } = await start();
    link.before = shut;
    for (let i = 0; i < 120; i++) await consume(1, `client ${i}`);
    // As a batching store does, it answers the commands of one moment together, and needs 50 ms for each.
    let batch: { size: number; done: Promise<unknown> } | undefined;
    link.before = () => {
      const current = (batch ??= {
        size: 0,
        done: delay(1).then(() => ((batch = undefined), delay(50 * current.size))),
      });
      return (current.size++, current.done);
    };
    const flushed = limiter.flush().then(pending);
    await pass(60_000);
    heal();
    expect([await flushed, await stored('client 0'), await stored('client 119')]).toEqual([0, 1, 1]);
  });

  it('flush() sends a refund that the store only then says it never got', async () => {
    const { limiter, link, heal, stored } = await start();
    const estimate = await limiter.consume('a', undefined, { cost: 10_000 });
    let reconnect: () => void;
    link.before = (command) =>
      command?.kind === 'refund' && new Promise<void>((resolve) => (reconnect = resolve)).then(shut);
    await Promise.all([limiter.settle(estimate, 100), pass(1000)]);
    link.before = () => (reconnect(), delay(1));
    await Promise.all([limiter.flush(), pass(10)]);
    heal();
    expect(await stored()).toBe(100);
  });

  it('flush() passes over a budget that stays locked', async () => {
    const { limiter, link, stored, pending, consume } = await start();
    link.before = shut;
    for (const client of ['locked', 'a']) await consume(1, client);
    link.before = (command) =>
      command?.charges[0].client === 'locked' && Promise.reject(new CommandSkippedError('locked', 'held'));
    await limiter.flush();
    expect([await stored(), pending()]).toEqual([1, 1]);
  });

  it('a client that is closed during the shutdown is logged as no outage', async () => {
    const { limiter, link, logs } = await start();
    const decision = await limiter.consume('a');
    link.before = shut;
    await Promise.all([limiter.refund(decision), limiter.close()]);
    expect(logs).toEqual(['The limiter has closed, so 1 unit in 1 budget never reached the store.']);
  });

  it('close() says what never reached the store, but not what has lapsed', async () => {
    const { limiter, link, logs, clock, consume } = await start();
    link.before = shut;
    await consume(7, 'lapsed');
    clock.advance(60_000);
    await consume(999, 'a');
    await consume(1, 'b');
    await limiter.close();
    expect(logs.slice(1)).toEqual([
      'The limiter has closed, so 1000 units in 2 budgets never reached the store.',
    ]);
  });
});

it('a logger that throws does not stop the recovery from an outage, or from the next', async () => {
  const { link, heal, consume, pending, eventsOf } = await start();
  jest.spyOn(console, 'error').mockImplementation(() => {
    throw new Error('the log is full');
  });
  for (let outage = 0; outage < 2; outage++) {
    link.before = shut;
    await consume(5);
    heal();
    await pass(6000);
  }
  expect([eventsOf('storeUp').length, pending()]).toEqual([2, 0]);
});

it('a full backlog says what it dropped, and refunds none of that', async () => {
  const { limiter, link, logs, heal, stored, pending, consume } = await start({ maxKeys: 2 });
  await consume(1, 'c');
  link.before = shut;
  for (const client of ['a', 'b']) await consume(1, client);
  const dropped = await limiter.consume('c', undefined, { cost: 5 });
  await consume(1, 'a');
  await pass(50);
  expect([pending(), logs.at(-1)]).toEqual([
    2,
    'The backlog is full at maxKeys (2), so 5 units in up to 1 budget never reached the store. Raise maxKeys.',
  ]);
  heal();
  await limiter.flush();
  await limiter.refund(dropped);
  expect([await stored('a'), await stored('c')]).toEqual([2, 1]);
});

it('a threshold fires once for a write-back whose reply was lost', async () => {
  const { link, eventsOf, heal, flush, consume } = await start({ maxRequests: 10, thresholds: [0.5] });
  link.before = shut;
  await consume(6);
  heal();
  link.after = (command) => command?.kind === 'spend' && hasMarker(command) && fail();
  await flush();
  expect(eventsOf('threshold').map(({ key, share }) => [key, share])).toEqual([['a', 0.5]]);
});

it('a threshold fires for what close() writes back', async () => {
  const { limiter, link, eventsOf, heal, consume } = await start({ maxRequests: 10, thresholds: [0.5] });
  link.before = shut;
  await consume(6);
  heal();
  await limiter.close();
  expect(eventsOf('threshold')).toHaveLength(1);
});

it('what has lapsed leaves the backlog while the store is still down', async () => {
  const { link, clock, pending, consume } = await start();
  link.before = shut;
  for (let i = 0; i < 300; i++) await consume(1, `client ${i}`);
  clock.advance(60_000);
  await pass(50);
  expect(pending()).toBe(0);
});

it("a quota's marker does not stay in the store for the rest of the month", async () => {
  const { limiter, link, storage, clock, commands, heal, consume } = await start({ period: 'month' });
  link.before = shut;
  await consume(1);
  heal();
  await limiter.flush();
  const [, marker] = commands.find(hasMarker)!.charges;
  const peek = { kind: 'peek', charges: [marker], nowMs: clock.now(), abandoned: false } as const;
  expect((await storage.execute(peek)).outcomes[0].used).toBe(0);
});

describe.each([
  ['a constant', (maximum: number) => maximum],
  ['a function', (maximum: number) => () => maximum],
])('a call that waits, with %s for its maximum,', (_, maximumOf) => {
  it('is admitted as soon as a lower override is cleared', async () => {
    const { limiter, consume } = await start({ maxRequests: maximumOf(100) });
    await limiter.override('a', 'default', { maxRequests: 1 });
    await consume(1);
    const waiting = limiter.consume('a', undefined, { maxWaitMs: 120_000 });
    await pass(10);
    await limiter.clearOverride('a', 'default');
    expect(await waiting).toMatchObject({ allowed: true, limit: 100, remaining: 98 });
  });

  it('is held to the policy once a higher override is cleared', async () => {
    const { limiter, consume } = await start({ maxRequests: maximumOf(1), strategy: 'concurrency' });
    await limiter.override('a', 'default', { maxRequests: 3 });
    const [first] = await consume(3);
    const waiting = limiter.consume('a', undefined, { maxWaitMs: 500 });
    await pass(10);
    await limiter.clearOverride('a', 'default');
    await limiter.release(first);
    await pass(600);
    expect(await waiting).toMatchObject({ allowed: false, limit: 1 });
  });
});

it('a peek in an outage leaves nothing to write back', async () => {
  const { limiter, link, pending } = await start();
  link.before = fail;
  expect(await limiter.peek('a')).toMatchObject({ degraded: true, used: 0 });
  expect(pending()).toBe(0);
});

it('a block from an outage stays pending until the store has it', async () => {
  const { link, heal, flush, join, pending, consume } = await start({ maxRequests: 1, blockSeconds: 600 });
  link.before = shut;
  await consume(2);
  link.before = (command) => command?.kind === 'block' && shut();
  await flush();
  expect(pending()).toBe(1);
  heal();
  await flush();
  expect(pending()).toBe(0);
  expect((await (await join()).limiter.peek('a')).retryAfterMs).toBe(600_000);
});
