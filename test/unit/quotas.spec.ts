import { ObjectId, UUID, Long, Decimal128 } from 'mongodb';
import { applyCommand, budgetDigest, emptyState, expiresAtMs, parseState } from 'nestjs-rate-limits/limiter';
import { type RateLimitStore, serializeState, STORE_FEATURES } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';
import { at, BY_CUSTOMER, customer, DAY_MS, HOUR_MS, itKeepsQuotas } from '../support/quota-cases.js';

/** The manual's custom store, which drops a budget at the first moment that it may. */
function forgetfulStore(): RateLimitStore {
  const texts = new Map<string, string>();
  return {
    features: STORE_FEATURES,
    records: fakeStore().storage.records,
    async execute(command) {
      const keys = command.charges.map(budgetDigest);
      const states = keys.map((key) => {
        const state = texts.has(key) ? parseState(texts.get(key)!) : emptyState();
        return expiresAtMs(state) > command.nowMs! ? state : emptyState();
      });
      const result = applyCommand(command, states, command.nowMs!);
      keys.forEach((key, index) => texts.set(key, serializeState(states[index])));
      return result;
    },
  };
}

describe('on memory', () =>
  itKeepsQuotas(async (options) => Array(2).fill((await startLimiter(options)).limiter), 40));

describe('on a custom store', () =>
  itKeepsQuotas(async (options) => {
    const storage = forgetfulStore();
    const start = async () => (await startLimiter({ ...options, storage })).limiter;
    return [await start(), await start()];
  }, 10));

describe('an anchor', () => {
  const NEW_YORK = 'America/New_York';

  it.each<[unknown, string, string]>([
    ['2027-03-01', NEW_YORK, '2027-07-01T04:00Z'],
    ['2027-03-01T09:30', NEW_YORK, '2027-07-01T13:30Z'],
    [' 2027-03-01 09:30:00.123456 ', 'Asia/Tokyo', '2027-07-01T00:30:00.123Z'],
    // That night has no 02:30, but later ones do.
    ['2027-03-14 02:30:00', NEW_YORK, '2027-06-14T06:30Z'],
    ['9:30', 'Asia/Tokyo', '2027-07-01T00:30Z'],
    ['2027-03-17 09:30:00+00', 'UTC', '2027-06-17T09:30Z'],
    ['2027-03-17 09:30:00.5-03', 'UTC', '2027-06-17T12:30:00.500Z'],
    ['2027-03-17 09:30:00.0000000 +05:30', 'UTC', '2027-06-17T04:00Z'],
    ['2027-03-17 09:30:00 UTC', 'Asia/Tokyo', '2027-06-17T09:30Z'],
    ['2027-03-17T09:30+0100', 'UTC', '2027-06-17T08:30Z'],
    [at('2027-05-17T08:00Z') / 1000, 'UTC', '2027-06-17T08:00Z'],
    [String(at('2027-05-17T08:00Z') / 1000), 'UTC', '2027-06-17T08:00Z'],
    [BigInt(at('2027-05-17T08:00Z') / 1000), 'UTC', '2027-06-17T08:00Z'],
    [BigInt(at('2027-05-17T08:00Z')), 'UTC', '2027-06-17T08:00Z'],
    [new Date(20 * DAY_MS), 'UTC', '2027-06-21T00:00Z'],
  ])('of %p in %s ends June at %s', async (anchor: any, timeZone, end) => {
    const policies = { constant: { anchor, timeZone }, computed: BY_CUSTOMER };
    const { limiter, clock, logs } = await startLimiter({ period: 'month', policies });
    clock.set(at('2027-06-10T00:00Z'));
    const { limits } = await limiter.consume(customer({ anchor, timeZone }), ['constant', 'computed']);
    expect(limits.map(({ resetAtMs }) => resetAtMs)).toEqual([at(end), at(end)]);
    expect(logs).toEqual([]);
  });

  it.each(['0000-00-00 00:00:00', '2027-02-29 00:00:00', '25:00', 'May'])('of %p is refused', (anchor) =>
    expect(startLimiter({ period: 'month', anchor })).rejects.toThrow(/Use a valid Date/),
  );

  it.each([15, () => 15, '15', () => '15', '2027', '20270301', '20270301093000'])(
    'of digits that are no time gets one warning: %#',
    async (anchor) => {
      const { limiter, logs } = await startLimiter({ period: 'month', anchor });
      for (const key of ['a', 'b']) await limiter.consume(key);
      expect(logs).toEqual([
        expect.stringMatching(/anchor: '?\d+'? .* is read as \d{4}-.* not as a day of the month/),
      ]);
    },
  );

  it('gives no quota to a client that moves to a later zone every hour', async () => {
    const { limiter, clock } = await startLimiter({ ...BY_CUSTOMER, period: 'day', maxRequests: 1 });
    let admitted = 0;
    for (let hour = 0; hour < 72; hour++, clock.advance(HOUR_MS)) {
      // The zone in which it is 23:00.
      const offset = ((new Date(clock.now()).getUTCHours() + 13) % 24) - 12;
      const timeZone = `Etc/GMT${offset < 0 ? '' : '+'}${offset}`;
      if ((await limiter.consume(customer({ timeZone }))).allowed) admitted++;
    }
    expect(admitted).toBe(1);
  });

  it('that is always the present does not put off the reset', async () => {
    const { limiter, clock } = await startLimiter({
      period: 'week',
      maxRequests: 1,
      anchor: () => clock.now(),
    });
    const days: number[] = [];
    for (let day = 0; day < 22; day++, clock.advance(DAY_MS))
      if ((await limiter.consume('a')).allowed) days.push(day);
    expect(days).toEqual([0, 7, 14, 21]);
  });

  it('that moves raises no threshold twice in one quota', async () => {
    const { limiter, clock, eventsOf } = await startLimiter({
      ...BY_CUSTOMER,
      period: 'month',
      maxRequests: 2,
      thresholds: [0.5, 1],
    });
    for (const [now, anchor] of [
      ['01-10', '01-10'],
      ['01-20', '01-15'],
      ['02-12', '01-15'],
      ['02-15', '01-15'],
    ]) {
      clock.set(at(`2027-${now}`));
      await limiter.consume(customer({ anchor: `2027-${anchor}` }));
      await limiter.flush();
    }
    expect(eventsOf('threshold').map(({ share }) => share)).toEqual([0.5, 1, 0.5]);
  });

  it('is remembered through a sweep of memory', async () => {
    jest.useFakeTimers();
    const { limiter, clock } = await startLimiter({ ...BY_CUSTOMER, period: 'month', maxRequests: 1 });
    clock.set(at('2027-01-10T00:00Z'));
    await limiter.consume(customer({ anchor: '2027-01-10' }));
    clock.set(at('2027-02-24T00:00Z'));
    await limiter.consume(customer({ id: 'bob' }));
    await pass(120_000);
    expect((await limiter.consume(customer({ anchor: '2027-01-25' }))).allowed).toBe(false);
  });
});

describe('in an outage', () => {
  async function start(options: object) {
    const { storage, link } = fakeStore();
    const started = await startLimiter({ ...options, storage });
    started.clock.set(at('2027-01-10T00:00Z'));
    return { ...started, cut: () => void (link.before = fail) };
  }

  it('a changed anchor continues the period', async () => {
    const { limiter, clock, cut } = await start({ ...BY_CUSTOMER, period: 'month', maxRequests: 2 });
    await limiter.consume(customer({ anchor: '2027-01-10' }));
    clock.set(at('2027-02-10T12:00Z'));
    cut();
    const moved = customer({ anchor: '2027-01-11' });
    expect(await limiter.consume(moved)).toMatchObject({ degraded: true, allowed: true, used: 2 });
    expect(await limiter.consume(moved)).toMatchObject({
      allowed: false,
      resetAtMs: at('2027-02-11T00:00Z'),
    });
  });

  it.each([
    ['a large amount, on a basic store', true, { windowSeconds: 3600 }],
    ['a continued period', false, { ...BY_CUSTOMER, period: 'month' }],
  ])('%s is written back whole', async (_, isBasic, span: object) => {
    const { storage, link } = fakeStore({ isBasic });
    const options = { ...span, storage, maxRequests: 9e9, cost: 2e9 };
    const { limiter, clock } = await startLimiter(options);
    clock.set(at('2027-02-09T23:30Z'));
    await limiter.consume(customer({ anchor: '2027-01-10' }));
    link.before = fail;
    const moved = customer({ anchor: '2027-01-11' });
    await limiter.consume(moved);
    clock.advance(isBasic ? 1000 : HOUR_MS);
    await limiter.consume(moved);

    link.before = () => {};
    await limiter.flush();
    const other = await startLimiter({ ...options, clock: clock.now });
    expect(await other.limiter.peek(moved)).toMatchObject({ degraded: false, used: 6e9 });
  });

  it('a short new quota is not written back into the last one', async () => {
    const { storage, link } = fakeStore();
    const options = { ...BY_CUSTOMER, storage, period: 'day', maxRequests: 9 } as const;
    const { limiter, clock } = await startLimiter(options);
    clock.set(at('2027-01-10T23:00Z'));
    await limiter.consume(customer({}), undefined, { cost: 5 });
    link.before = fail;
    clock.advance(2 * HOUR_MS);
    const moved = customer({ timeZone: 'Etc/GMT-12' });
    expect(await limiter.consume(moved)).toMatchObject({ degraded: true, used: 1 });

    link.before = () => {};
    await limiter.flush();
    const other = await startLimiter({ ...options, clock: clock.now });
    expect(await other.limiter.peek(moved)).toMatchObject({ used: 1, resetAtMs: at('2027-01-11T12:00Z') });
  });

  it('a large amount and a computed window hold, and a cost that never fits says so', async () => {
    const { limiter, cut } = await start({ maxRequests: 5e9, cost: 2e9, windowSeconds: () => 3600 });
    await limiter.consume('a');
    cut();
    expect(await limiter.consume('a')).toMatchObject({ degraded: true, allowed: true, used: 4e9 });
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: HOUR_MS });
    expect(await limiter.consume('a', undefined, { cost: 6e9 })).toMatchObject({ exceedsMaximum: true });
  });
});

describe('an amount above 10^9', () => {
  it.each([
    { strategy: 'tokenBucket' },
    { strategy: 'concurrency' },
    { strategy: 'slidingWindow', resolutionSeconds: 1 },
  ] as const)('is refused for %j', async (policy) => {
    const message = /Only a fixed window or period takes more/;
    await expect(startLimiter({ ...policy, maxRequests: 2e9 })).rejects.toThrow(message);
    const { limiter } = await startLimiter({ ...policy, maxRequests: () => 2e9 });
    await expect(limiter.consume('a')).rejects.toThrow(message);
    await expect(limiter.override('a', 'default', { maxRequests: 2e9 })).rejects.toThrow(message);
  });

  it('is not rounded if it is a bigint that no number holds', async () => {
    const { limiter } = await startLimiter();
    await expect(limiter.consume('a', undefined, { cost: 2n ** 53n })).rejects.toThrow(
      /cost: 9007199254740992n/,
    );
  });
});

describe('a key', () => {
  class AccountId {
    toString = () => 'acct_1';
  }
  const HEX = '507f1f77bcf86cd799439011';
  const DASHED = '3b241101-e2bb-4255-8caf-4136c566a962';

  it.each<[unknown, string]>([
    [2n ** 63n + 1n, '9223372036854775809'],
    [new ObjectId(HEX), HEX],
    [new UUID(DASHED), DASHED],
    [Long.fromString('9223372036854775807'), '9223372036854775807'],
    [new Decimal128('12'), '12'],
    [Buffer.from(HEX, 'hex'), HEX],
    [Uint8Array.of(0, 255), '00ff'],
    [new AccountId(), 'acct_1'],
  ])('may be an id from a database: %#', async (id: any, text) => {
    const { limiter } = await startLimiter({ keyFunction: (req) => req.id });
    await limiter.consume(customer({ id }));
    await limiter.consume(id);
    expect((await limiter.peek(text)).used).toBe(2);
  });

  it.each(
    [
      ...[
        '["a"]',
        '{}',
        '{"toString":"a"}',
        '{"toHexString":"a"}',
        '{"type":"Buffer","data":[1]}',
        'true',
      ].map((json) => JSON.parse(json)),
      Object.assign({}, JSON.parse('{"__proto__":["a"]}')),
      Object.create(null),
      new Date(0),
      { toString: () => '{ _id: 1, visits: 7 }' },
    ].map((id) => [id]),
  )('is nothing that JSON can hold, and no whole record: %#', async (id) => {
    const { limiter } = await startLimiter({ keyFunction: (req) => req.id });
    await limiter.consume(customer({ id }));
    expect((await limiter.peek({ ip: '203.0.113.1' })).used).toBe(1);
    await expect(limiter.consume(id)).rejects.toThrow(/Invalid client/);
  });
});

describe('a computed window', () => {
  const plan = { maxRequests: 1, windowSeconds: (req) => req?.seconds ?? 60 };

  it('needs a request or the number for a reset, a block or an unblock', async () => {
    const { limiter } = await startLimiter({ policies: { plan } });
    for (const call of [
      limiter.reset('a', 'plan'),
      limiter.block('a', 5, 'plan'),
      limiter.unblock('a', 'plan'),
    ])
      await expect(call).rejects.toThrow(
        /computes its windowSeconds.* Pass { req } .* { policy, windowSeconds }/,
      );
  });

  it.each([
    [{ maxRequests: () => 5 }, { maxRequests: 5 }],
    ...[{ blockSeconds: [1, 2] }, { strategy: 'slidingWindow', resolutionSeconds: 1 }].map((same) => [
      same,
      same,
    ]),
  ])(
    'has the budget of the constant in an unnamed limit too: %#',
    async (computed: object, constant: object) => {
      const { limiter } = await startLimiter();
      await limiter.consume('a', { ...computed, windowSeconds: () => 30 });
      expect((await limiter.peek('a', { ...constant, windowSeconds: 30 })).used).toBe(1);
    },
  );

  it('is overridden at every length', async () => {
    const { limiter } = await startLimiter({ policies: { plan } });
    await limiter.override(null, 'plan', { maxRequests: 9 });
    for (const seconds of [1, 2])
      expect((await limiter.consume(customer({ seconds }), 'plan')).limit).toBe(9);
  });

  it('is waited for', async () => {
    jest.useFakeTimers({ now: 0 });
    const { limiter } = await startLimiter({ ...plan, maxWaitMs: 5000, clock: () => Date.now() });
    await limiter.consume(customer({ seconds: 2 }));
    const waiting = limiter.consume(customer({ seconds: 2 }));
    await pass(2000);
    expect(await waiting).toMatchObject({ allowed: true, resetAtMs: 4000 });
  });

  it.each([
    [0, /windowSeconds: 0 in what a function/],
    [undefined, /windowSeconds: undefined in what a function/],
    [5, /windowSeconds: 5 .* at least its resolutionSeconds, 10/],
    [2e6, /at most 100000 entries/],
  ])('of %p is refused as that constant would be', async (seconds, message) => {
    const { limiter } = await startLimiter({
      strategy: 'slidingWindow',
      resolutionSeconds: 10,
      windowSeconds: () => seconds!,
    });
    await expect(limiter.consume('a')).rejects.toThrow(message);
  });
});

describe('exceedsMaximum', () => {
  const policies = {
    tokens: { maxRequests: 5, cost: 6 },
    daily: { maxRequests: 1, windowSeconds: 86_400 },
    trial: { maxRequests: 0, shadow: true },
  };

  it('is on the decision even if another limit binds', async () => {
    const { limiter } = await startLimiter({ policies });
    await limiter.consume('a', 'daily');
    const refusal = await limiter.consume('a', ['tokens', 'daily']);
    expect(refusal).toMatchObject({ policy: 'daily', exceedsMaximum: true });
    expect(refusal.limits.map(({ exceedsMaximum }) => exceedsMaximum)).toEqual([true, undefined]);
    await expect(limiter.enforce('a', 'tokens')).rejects.toThrow('Waiting will not help');
    await expect(limiter.enforce('a', { policy: 'tokens', message: 'Too long.' })).rejects.toThrow(
      'Too long.',
    );
  });

  it('is absent where waiting helps, or only a shadow limit refuses', async () => {
    const { limiter } = await startLimiter({ policies });
    for (const allowed of [true, false]) {
      const decision = await limiter.consume('a', ['daily', 'trial']);
      expect(decision).toMatchObject({ allowed, limits: [{}, { exceedsMaximum: true }] });
      expect(decision).not.toHaveProperty('exceedsMaximum');
    }
  });
});
