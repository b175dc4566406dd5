import { CommandSkippedError, type RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, hang, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;
const shed = () => Promise.reject(new CommandSkippedError('overload', 'too busy'));

/** Two nodes on one store. Only `here` is cut off by `link`. */
async function start(options: RateLimiterOptions = {}, isBasic = false) {
  const { storage, link, commands } = fakeStore({ isBasic });
  const all = { maxRequests: 5, storage, ...options };
  const started = await startLimiter(all);
  const { limiter, clock } = started;
  const admitted = async (count: number, client = 'a') => {
    let sum = 0;
    for (let i = 0; i < count; i++) sum += Number((await limiter.consume(client)).allowed);
    return sum;
  };
  const recover = async () => {
    link.before = link.after = () => {};
    await pass(10_000);
    expect(limiter.status()).toEqual({ storeUp: true });
  };
  const other = async () => (await startLimiter({ ...all, clock: clock.now })).limiter;
  const stored = async (client = 'a') => {
    const { used, degraded } = await (await other()).peek(client, { policy: 'default' });
    return degraded ? NaN : used;
  };
  return { ...started, link, commands, admitted, recover, other, stored };
}

describe.each([
  ['every feature', false],
  ['the basic interface', true],
])('on a store with %s', (_, isBasic) => {
  describe.each(STRATEGIES)('a %s', (strategy) => {
    it('goes on from what was spent, and the store gets the rest once', async () => {
      const { link, admitted, recover, stored } = await start({ strategy }, isBasic);
      await admitted(3);
      link.before = fail;
      expect(await admitted(10)).toBe(2);
      await recover();
      expect(await stored()).toBe(5);
      expect(await admitted(10)).toBe(0);
    });

    it("refuses until the budget's own time, and no longer", async () => {
      const { limiter, link, clock, admitted } = await start({ strategy }, isBasic);
      await admitted(5);
      clock.advance(5000);
      const { retryAfterMs } = await limiter.consume('a');
      link.before = fail;
      clock.advance(retryAfterMs - 1);
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, degraded: true, retryAfterMs: 1 });
      clock.advance(1);
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, degraded: true });
    });

    it('keeps a block that outlasts the window', async () => {
      const { limiter, link, clock, admitted } = await start({ strategy, blockSeconds: 900 }, isBasic);
      await admitted(6);
      link.before = fail;
      clock.advance(899_999);
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 1 });
      clock.advance(1);
      expect(await admitted(10)).toBe(5);
    });

    it('counts what it has heard of other nodes, and follows their reset', async () => {
      const { link, admitted, other, recover } = await start({ strategy }, isBasic);
      const there = await other();
      for (const client of ['a', 'b']) await there.consume(client, undefined, { cost: 3 });
      await admitted(1, 'a');
      await admitted(1, 'b');
      await there.reset('b');
      await admitted(1, 'b');
      link.before = fail;
      expect([await admitted(10, 'a'), await admitted(10, 'b')]).toEqual([1, 4]);
      await recover();
    });

    it.each([
      ['counts once a check that never arrived', 'before', 3],
      ['is off by their own cost for two checks that were applied and never answered', 'after', 5],
    ] as const)('%s', async (_, moment, expected) => {
      for (const fault of [fail, hang]) {
        const { limiter, link, admitted, recover, stored } = await start({ strategy }, isBasic);
        await admitted(1);
        link[moment] = fault;
        const lost = Promise.all([limiter.consume('a'), limiter.consume('a')]);
        await pass(1000);
        expect(await lost).toMatchObject(Array(2).fill({ allowed: true, degraded: true }));
        await recover();
        expect(await stored()).toBe(expected);
      }
    });

    it('adds nothing that has lapsed or was refunded', async () => {
      const { limiter, link, clock, admitted, recover, stored } = await start({ strategy }, isBasic);
      link.before = fail;
      await admitted(4);
      clock.advance(60_000);
      await admitted(2);
      await limiter.refund(await limiter.consume('a'));
      expect(await limiter.peek('a')).toMatchObject({ remaining: 3, degraded: true });
      await recover();
      expect(await stored()).toBe(2);
    });
  });
});

describe('after an outage', () => {
  it('adds what each node admitted to what the others did', async () => {
    const { link, admitted, other, recover, stored } = await start({ maxRequests: 100 });
    const there = await other();
    link.before = fail;
    for (let i = 0; i < 3; i++) await Promise.all([admitted(1, 'trip'), there.consume('trip')]);
    await admitted(4);
    await there.consume('a', undefined, { cost: 7 });
    await recover();
    expect(await stored()).toBe(11);
  });

  it('a check on a budget waits for its debt, ahead of the others', async () => {
    const { limiter, link, admitted } = await start();
    link.before = shed;
    await admitted(4);
    link.before = () => {};
    expect(await limiter.consume('a')).toMatchObject({ remaining: 0, degraded: false });
  });

  it('adds a hundred budgets at a time', async () => {
    const { link, commands, admitted, stored } = await start();
    link.before = shed;
    for (let i = 0; i < 250; i++) await admitted(1, `client ${i}`);
    link.before = () => {};
    const counts: number[] = [];
    for (let round = 0; round < 4; round++) {
      commands.length = 0;
      await pass(50);
      counts.push(commands.length);
    }
    expect(counts).toEqual([100, 100, 50, 0]);
    expect(await stored('client 249')).toBe(1);
  });

  it('flush() and close() add them at once', async () => {
    const { limiter, link, admitted, stored } = await start();
    for (const [client, finish] of [
      ['a', 'flush'],
      ['b', 'close'],
    ] as const) {
      link.before = shed;
      await admitted(2, client);
      link.before = () => {};
      await limiter[finish]();
      expect(await stored(client)).toBe(2);
    }
  });

  it('a write-back whose reply is lost is not made twice', async () => {
    const { link, admitted, recover, stored } = await start();
    link.before = shed;
    await admitted(3);
    link.before = () => {};
    link.after = (command) => command?.kind === 'spend' && fail();
    await pass(2000);
    await recover();
    expect(await stored()).toBe(3);
  });

  it('the store has a block that began meanwhile', async () => {
    const { link, clock, admitted, recover, other } = await start({ blockSeconds: 900 });
    link.before = fail;
    await admitted(6);
    clock.advance(100_000);
    await recover();
    expect(await (await other()).peek('a')).toMatchObject({ allowed: false, retryAfterMs: 800_000 });
  });

  it('the store has the refunds and settlements that it missed, under any onStoreError', async () => {
    const { limiter, link, admitted, recover, stored } = await start({
      maxRequests: 100,
      onStoreError: 'deny',
    });
    const [refunded, settled] = [
      await limiter.consume('a', undefined, { cost: 9 }),
      await limiter.consume('a'),
    ];
    link.before = fail;
    await admitted(3, 'trip');
    await limiter.refund(refunded);
    await limiter.settle(settled, 30);
    await recover();
    expect(await stored()).toBe(30);
  });

  it('the store has any number of lower settlements', async () => {
    const { limiter, link, admitted, recover, stored } = await start({ maxRequests: 1e6 });
    const decisions = await Promise.all(
      Array.from({ length: 100 }, () => limiter.consume('a', undefined, { cost: 600 })),
    );
    link.before = fail;
    await admitted(3, 'trip');
    for (const decision of decisions) await limiter.settle(decision, 100);
    await recover();
    expect(await stored()).toBe(10_000);
  });

  it.each([
    ['never arrived', 'before', hang, 0],
    ['was never answered, and its estimate', 'after', hang, 600],
    ['was answered late', 'after', () => new Promise((resolve) => setTimeout(resolve, 1100)), 0],
  ] as const)('the store has the true cost of a check that %s', async (_, moment, fault, excess) => {
    for (const cost of [0, 100, 900]) {
      const { limiter, link, recover, stored } = await start({ maxRequests: 1000 });
      link[moment] = (command) => command?.charges[0].cost === 600 && fault();
      const decision = limiter.consume('a', undefined, { cost: 600 });
      await pass(1000);
      void limiter.settle(await decision, cost);
      await recover();
      expect(await stored()).toBe(cost + excess);
    }
  });

  it('a check that lands after it was added is taken back', async () => {
    const { storage } = fakeStore();
    const execute = async (command) => {
      if (command.kind === 'consume' && command.charges[0].cost === 3)
        await new Promise((resolve) => setTimeout(resolve, 3000));
      return storage.execute({ ...command, abandoned: false });
    };
    const { limiter } = await startLimiter({ storage: { ...storage, execute } });
    void limiter.consume('a', undefined, { cost: 3 });
    await pass(5000);
    expect(await limiter.peek('a')).toMatchObject({ used: 3, degraded: false });
  });

  it('a check that is still in flight is not taken for one that never arrived', async () => {
    const { limiter, link, recover, stored } = await start();
    link.after = () => new Promise((resolve) => setTimeout(resolve, 900));
    const slow = limiter.consume('a');
    await pass(0);
    link.after = () => {};
    link.before = fail;
    await limiter.consume('a');
    link.before = () => {};
    await pass(900);
    expect(await slow).toMatchObject({ allowed: true, degraded: false });
    await recover();
    expect(await stored()).toBe(2);
  });

  it('a late answer gives back nothing that the store was found to have', async () => {
    const { limiter, link, recover, stored } = await start();
    link.after = (command) =>
      command?.kind === 'consume' &&
      command.charges[0].cost === 3 &&
      new Promise((resolve) => setTimeout(resolve, 3000));
    void limiter.consume('a', undefined, { cost: 3 });
    await pass(5000);
    await recover();
    expect(await stored()).toBe(3);
  });

  it('a refund that may have arrived is not sent again', async () => {
    const { limiter, link, admitted, recover, stored } = await start();
    await admitted(2);
    const decision = await limiter.consume('a');
    link.after = fail;
    await limiter.refund(decision);
    await recover();
    expect(await stored()).toBe(2);
  });

  it('a late answer settles the doubt, and what no caller was given is taken back', async () => {
    const policies = { paid: { onStoreError: 'deny' } } as const;
    const { limiter, link, recover, stored } = await start({ policies });
    link.after = () => new Promise((resolve) => setTimeout(resolve, 1500));
    const decisions = Promise.all([limiter.consume('a'), limiter.consume('a', 'paid')]);
    await pass(1000);
    expect(await decisions).toMatchObject([{ allowed: true }, { allowed: false }]);
    await recover();
    expect([await stored(), (await limiter.peek('a', 'paid')).used]).toEqual([1, 0]);
  });
});

describe('in an outage', () => {
  it('reset and block that reject have no effect, and those that succeed last into it', async () => {
    const { limiter, link, admitted } = await start();
    for (const client of ['spent', 'reset']) await admitted(5, client);
    await limiter.reset('reset');
    await limiter.block('blocked', 600);
    link.before = fail;
    await expect(limiter.reset('spent')).rejects.toThrow(/store is down/);
    await expect(limiter.block('free', 600)).rejects.toThrow(/store is down/);
    const clients = ['spent', 'reset', 'blocked', 'free'];
    expect(await Promise.all(clients.map((client) => admitted(1, client)))).toEqual([0, 1, 0, 1]);
    await expect(limiter.block('free', 600)).rejects.toBeInstanceOf(CommandSkippedError);
  });

  it('a block that another node lifted is gone once this one has heard so', async () => {
    const { limiter, link, admitted, other } = await start();
    await limiter.block('a', 600);
    await (await other()).unblock('a');
    await admitted(1);
    link.before = fail;
    expect(await admitted(10)).toBe(4);
  });

  it("a shadow limit under 'deny' refuses nothing, and 'allow' counts nothing", async () => {
    const policies = {
      trial: { shadow: true, onStoreError: 'deny' },
      open: { maxRequests: 0, onStoreError: 'allow' },
    } as const;
    const { limiter, link } = await start({ policies });
    link.before = fail;
    expect(await limiter.consume('a', ['trial', 'open', 'default'])).toMatchObject({
      allowed: true,
      degraded: true,
    });
    expect((await limiter.peek('a')).used).toBe(1);
  });

  it("one 'deny' refuses the call, and charges no other limit", async () => {
    const { limiter, link } = await start({ policies: { paid: { onStoreError: 'deny' } } });
    link.before = fail;
    const refusal = { code: 'RATE_LIMIT_UNAVAILABLE', decision: { policy: 'paid', retryAfterMs: 1000 } };
    await expect(limiter.enforce('a', ['default', 'paid'])).rejects.toMatchObject(refusal);
    expect((await limiter.peek('a')).used).toBe(0);
  });

  it("goes by the store's clock, as last seen", async () => {
    const { storage, link } = fakeStore({ clock: () => Date.now() - 3_600_000 });
    const { limiter } = await startLimiter({
      storage,
      clock: undefined,
      maxRequests: 1,
      strategy: 'slidingWindow',
    });
    await limiter.consume('a');
    link.before = fail;
    await pass(20_000);
    expect(await limiter.consume('a')).toMatchObject({
      allowed: false,
      degraded: true,
      retryAfterMs: 40_000,
    });
  });

  it('a process with no traffic learns of it too', async () => {
    const { limiter, link, logs, recover } = await start();
    link.before = fail;
    await pass(10_000);
    expect(limiter.status()).toEqual({ storeUp: false });
    await recover();
    expect(logs).toEqual([expect.stringMatching(/^The store is down/), 'The store is back.']);
  });

  it('a subscriber that comes late is told of it', async () => {
    const { limiter, link, admitted } = await start();
    link.before = fail;
    await admitted(1);
    const listener = jest.fn();
    limiter.on('storeDown', listener);
    expect(listener.mock.calls).toEqual([[{ type: 'storeDown', error: new Error('refused') }]]);
    expect(limiter.status()).toEqual({ storeUp: false });
  });
});

describe('overload', () => {
  it('is no outage: a shed check goes on from what is known, and has its own log line', async () => {
    const { limiter, link, admitted, logs, eventsOf } = await start();
    await admitted(3);
    link.before = (command) => command?.charges[0].client === 'a' && shed();
    expect(await admitted(10)).toBe(2);
    expect(await limiter.consume('bystander')).toMatchObject({ degraded: false });
    await pass(60_000);
    expect(eventsOf('storeDown')).toEqual([]);
    expect(logs).toEqual([expect.stringMatching(/cannot keep up/), expect.stringMatching(/ 10 checks shed/)]);
  });

  it('nor is a timeout while the store answers others', async () => {
    const { limiter, link, admitted, eventsOf } = await start();
    link.before = (command) => command?.charges[0].client === 'slow' && hang();
    const slow = Promise.all([1, 2, 3, 4].map(() => limiter.consume('slow')));
    await pass(500);
    await admitted(1);
    await pass(5000);
    expect(await slow).toMatchObject(Array(4).fill({ degraded: true }));
    expect(eventsOf('storeDown')).toEqual([]);
  });

  it('nor is a budget that cannot be reached', async () => {
    const { link, admitted, logs } = await start();
    link.before = () => Promise.reject(new CommandSkippedError('locked', 'its row is held'));
    expect([await admitted(10, 'a'), await admitted(10, 'b')]).toEqual([5, 5]);
    expect(logs).toEqual([expect.stringMatching(/^Cannot reach a budget under "default": its row is held/)]);
  });

  it('a slow check does not take what shed ones were given meanwhile', async () => {
    const { limiter, link, admitted, recover, stored } = await start();
    link.before = () => new Promise((resolve) => setTimeout(resolve, 20));
    const slow = limiter.consume('a');
    link.before = shed;
    expect(await admitted(10)).toBe(5);
    await pass(20);
    expect(await slow).toMatchObject({ allowed: false });
    await recover();
    expect(await stored()).toBe(5);
  });
});

it('shutdown on a hung store takes one timeout', async () => {
  const { storage, link } = fakeStore();
  const { limiter } = await startLimiter({ storage: { ...storage, close: hang } });
  link.before = hang;
  const closed = jest.fn();
  void limiter.consume('a');
  void limiter.close().then(closed);
  await pass(1100);
  expect(closed).toHaveBeenCalled();
});

it('shutdown finishes the checks in flight, and sends no later one', async () => {
  const { storage, link, commands } = fakeStore();
  const { limiter } = await startLimiter({ storage });
  link.before = () => new Promise((resolve) => setTimeout(resolve, 300));
  const [decision] = await Promise.all([limiter.consume('a'), limiter.close(), pass(300)]);
  expect([decision, await limiter.consume('a')]).toMatchObject([
    { degraded: false },
    { degraded: true, used: 2 },
  ]);
  expect(commands).toHaveLength(1);
});
