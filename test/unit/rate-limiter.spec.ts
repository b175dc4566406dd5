import { byHeader, byIp, createRateLimiter, RateLimitError } from 'nestjs-rate-limits/limiter';
import { fakeStore, limiterOn, pass, startLimiter } from '../support/limiter.js';

function limitOf(options: object) {
  const engine = limiterOn('memory', options);
  void engine.close();
  return engine.policies.get('p', 'a test');
}

describe('createRateLimiter()', () => {
  it('works with no options', async () => {
    const limiter = await createRateLimiter();
    expect(await limiter.consume('a')).toMatchObject({
      policy: 'default',
      limit: 60,
      used: 1,
      degraded: false,
    });
    expect(limiter.status()).toEqual({ storeUp: true });
    await limiter.close();
  });

  it('throws a RateLimitError from enforce()', async () => {
    const { limiter } = await startLimiter({ policies: { sms: { maxRequests: 1, message: 'Slow down.' } } });
    expect((await limiter.enforce('a', 'sms')).remaining).toBe(0);
    const error = await limiter.enforce('a', 'sms').catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RateLimitError);
    expect(error).toMatchObject({
      name: 'RateLimitError',
      code: 'RATE_LIMITED',
      message: 'Slow down.',
      decision: { retryAfterMs: 60_000 },
    });
  });

  it('tells listeners until they stop, and logs what they throw', async () => {
    const { limiter, logs } = await startLimiter({ maxRequests: 1 });
    const listener = jest.fn().mockRejectedValue(new Error('broken'));
    const stop = limiter.on('refused', listener);
    for (let i = 0; i < 3; i++) await limiter.consume({ ip: '2001:db8:0:1::5' });
    stop();
    await limiter.consume({ ip: '2001:db8::6' });
    expect(listener.mock.calls).toMatchObject(
      Array(2).fill([{ type: 'refused', client: '2001:db8::/56', route: undefined }]),
    );
    expect(logs).toEqual(['A listener for refused threw: broken']);
    expect(() => limiter.on('denied' as never, listener)).toThrow(/event type: 'denied' .* 'refused'/);
  });

  it('admits everything when disabled, and leaves the store alone', async () => {
    const { storage, commands } = fakeStore();
    const { limiter } = await startLimiter({ storage, enabled: 'off', maxRequests: 0 });
    expect((await limiter.enforce('a')).allowed).toBe(true);
    await limiter.settle({ req: {} }, 5);
    await limiter.reset('a');
    expect(commands).toEqual([]);
  });

  it('lets a test run all its fake timers', async () => {
    jest.useFakeTimers();
    const { limiter } = await startLimiter({ maxRequests: 1, logRefusals: true });
    for (let i = 0; i < 2; i++) await limiter.consume('a');
    jest.runAllTimers();
    expect(jest.getTimerCount()).toBe(0);
  });

  it('warns of a log that its store is slow on', async () => {
    const storage = { ...fakeStore().storage, longestQuickLog: 100 };
    const policies = {
      long: { maxRequests: 101 },
      short: { maxRequests: 100 },
      coarse: { maxRequests: 1e6, resolutionSeconds: 1 },
      fixed: { maxRequests: 1e6, strategy: 'fixedWindow' },
    } as const;
    const { logs } = await startLimiter({ storage, strategy: 'slidingWindow', policies });
    expect(logs).toEqual([expect.stringMatching(/"long" logs up to 101 .* resolutionSeconds/)]);
  });

  it.each<[object, RegExp]>([
    [{ storage: 'database' }, /storage: 'database' in createRateLimiter\(\)\. Use 'memory', or a store/],
    [{ storage: 'redis://:hunter2@host' }, /storage: 'redis:\/\/…' /],
    [{ headerPrefix: 'X' }, /Unknown option headerPrefix/],
    [{ limits: 'nope' }, /Unknown policy "nope" in limits of createRateLimiter/],
    [{ limits: Array(17).fill('default') }, /number of limits: 17/],
    [{ policies: { default: {} } }, /'default' .* top level/],
    [{ clock: () => NaN }, /clock: .* Unix milliseconds/],
    [{ windowSeconds: '15 minutes' }, /Write 900: it is a number of seconds/],
    [{ blockSeconds: ['1h'] }, /Write 3600/],
    [{ blockSeconds: [] }, /blockSeconds: \[\] .* such as \[60, 300\]/],
    [{ blockSeconds: [0, 60] }, /blockSeconds: \[ 0, 60 \] .* above 0/],
    [{ thresholds: [80] }, /thresholds: \[ 80 \] .* 80% and 100%/],
    [{ thresholds: [0] }, /thresholds: \[ 0 \] /],
    [{ thresholds: Array(17).fill(1) }, /at most 16/],
    [{ maxWaitMs: -1 }, /maxWaitMs: -1 /],
    [{ period: 'hour' }, /period: 'hour' .* 'day', 'week', 'month', 'year'/],
    [{ period: 'day', timeZone: 'Mars/Olympus' }, /timeZone: 'Mars\/Olympus' .* IANA/],
    [{ period: 'day', anchor: new Date(NaN) }, /anchor: Invalid Date/],
    [{ period: 'day', anchor: '2027-02-30' }, /anchor: '2027-02-30' /],
    [{ period: 'day', anchor: '2027-02-01T25:30' }, /anchor: '2027-02-01T25:30' .*T09:30Z/],
    [{ period: 'day', anchor: 1e16 }, /anchor: 10000000000000000 /],
    [{ period: 'day', strategy: 'tokenBucket' }, /period: 'day' .* A period is a fixed window/],
    [{ period: 'day', windowSeconds: 60 }, /windowSeconds: 60 .* no window/],
    [{ timeZone: 'UTC' }, /timeZone: 'UTC' .* needs a period/],
    [{ policies: { p: { anchor: 0 } } }, /anchor: 0 in policies.p .* needs a period/],
    [{ resolutionSeconds: 1 }, /resolutionSeconds: 1 .* 'slidingWindow'/],
    [
      { policies: { p: { strategy: 'slidingWindow', resolutionSeconds: 61 } } },
      /resolutionSeconds: 61 .* at least as long/,
    ],
    [
      { strategy: 'slidingWindow', windowSeconds: 1000, resolutionSeconds: 0.001 },
      /resolutionSeconds: 0.001 .* at least 0.01/,
    ],
    [{ leaseSeconds: 5 }, /leaseSeconds: 5 .* 'concurrency'/],
    [{ strategy: 'concurrency', windowSeconds: 5 }, /windowSeconds: 5 .* no window/],
    [{ strategy: 'concurrency', count: 'failures' }, /count: 'failures' .* given back however/],
    [{ strategy: 'concurrency', resetOnSuccess: true }, /resetOnSuccess: true /],
    [{ strategy: 'tokenBucket', maxRequests: Infinity }, /maxRequests: Infinity .* tokenBucket/],
    [{ strategy: 'slidingWindow', maxRequests: Infinity }, /maxRequests: Infinity .* resolutionSeconds/],
    [{ beforeGuards: true, afterGuards: true }, /either beforeGuards or afterGuards/],
    [
      { limits: ['x-a', 'x-b'].map((header) => ({ name: 'p', keyFunction: byHeader(header) })) },
      /defines it differently/,
    ],
  ])('fails for %p', async (options, message) => {
    await expect(createRateLimiter(options)).rejects.toThrow(message);
  });
});

describe('a policy', () => {
  it.each<[object, object, object]>([
    [
      { period: 'day', timeZone: 'Asia/Tokyo' },
      { windowSeconds: 5 },
      { period: undefined, timeZone: undefined, windowMs: 5000 },
    ],
    [
      { period: 'day', anchor: 5 },
      { strategy: 'tokenBucket' },
      { period: undefined, anchor: undefined, windowMs: 60_000 },
    ],
    [
      { period: 'day', timeZone: 'Asia/Tokyo' },
      { period: 'month' },
      { period: 'month', timeZone: 'Asia/Tokyo' },
    ],
    [{ timeZone: 'Asia/Tokyo', windowSeconds: 5 }, { period: 'day' }, { timeZone: 'Asia/Tokyo' }],
    [
      { strategy: 'slidingWindow', resolutionSeconds: 2 },
      { period: 'day' },
      { strategy: 'fixedWindow', resolutionMs: undefined },
    ],
    [{ strategy: 'slidingWindow', resolutionSeconds: 2 }, { windowSeconds: 2 }, { resolutionMs: 2000 }],
    [{ strategy: 'slidingWindow', resolutionSeconds: 2 }, { windowSeconds: 1 }, { resolutionMs: undefined }],
    [
      { strategy: 'concurrency', leaseSeconds: 5 },
      { windowSeconds: 9 },
      { strategy: 'fixedWindow', windowMs: 9000 },
    ],
    [
      { count: 'failures', resetOnSuccess: true },
      { strategy: 'concurrency' },
      { count: 'all', resetOnSuccess: false, windowMs: 30_000 },
    ],
    [{}, { strategy: 'concurrency', count: 'all', resetOnSuccess: false }, { count: 'all' }],
    [{ maxRequests: Infinity }, { strategy: 'tokenBucket' }, { maxRequests: 60 }],
    [{ maxRequests: Infinity }, { strategy: 'fixedWindow' }, { maxRequests: Infinity }],
    [{ maxRequests: 7 }, { strategy: 'tokenBucket' }, { maxRequests: 7 }],
    [{ afterGuards: true }, { beforeGuards: true }, { beforeGuards: true, afterGuards: false }],
    [{ beforeGuards: true }, { afterGuards: true }, { beforeGuards: false, afterGuards: true }],
  ])('under the default %p, with %p, has %p', (defaults, p, fields) => {
    expect(limitOf({ ...defaults, policies: { p } })).toMatchObject(fields);
  });

  it('is read as an environment gives it', () => {
    const p = {
      maxRequests: '10,000',
      windowSeconds: '3_600',
      cost: ' ',
      shadow: ' Yes ',
      perRoute: '0',
      blockSeconds: '60',
      thresholds: '1, 0.5,1',
    };
    expect(limitOf({ maxRequests: '', trustProxy: '', policies: { p } })).toMatchObject({
      ...{ maxRequests: 10_000, windowMs: 3_600_000, cost: 1, shadow: true, perRoute: false },
      ...{ blockMs: 60_000, blockStepsMs: undefined, thresholds: [0.5, 1] },
    });
  });

  it.each<[object, string]>([
    [{ blockSeconds: 5, maxWaitMs: 5, thresholds: [1], maxRequests: Infinity }, '["fixedWindow",60000,"p"]'],
    [{ period: 'month', timeZone: 'Asia/Tokyo', anchor: 5 }, '["fixedWindow","month","p"]'],
    [{ strategy: 'slidingWindow', resolutionSeconds: 1 }, '["slidingWindow","60000/1000","p"]'],
    [{ strategy: 'concurrency', leaseSeconds: 5 }, '["concurrency","lease","p"]'],
    [{ blockSeconds: [1, 2] }, '["fixedWindow","60000+steps","p"]'],
  ])('%p is stored under %s', (p, scope) => {
    expect(limitOf({ policies: { p } }).scope).toBe(scope);
  });

  it('can be given twice alike, and can build on a later one', async () => {
    const twice = { name: 'b', maxRequests: 7, keyFunction: byHeader('X-A') };
    const limits = [{ name: 'a', policy: 'b' }, twice, { ...twice, keyFunction: byHeader('x-a') }, {}, {}];
    const { limiter } = await startLimiter({ limits });
    const names = (await limiter.peek('k')).limits.map(({ policy, limit }) => `${policy} ${limit}`);
    expect(names).toEqual(['a 7', 'b 7', 'global 60', 'global#2 60']);
  });
});

describe('a manual check', () => {
  const from = (peer: string, headers: object) => ({
    req: { ip: peer, socket: { remoteAddress: peer }, headers },
  });

  it.each(['skip', 'cost', 'maxRequests', 'keyFunction'])(
    "gives byIp the client's address in %s",
    async (field) => {
      const seen: unknown[] = [];
      const { limiter } = await startLimiter({ trustProxy: 1, [field]: (req) => (seen.push(byIp(req)), 0) });
      await limiter.consume(from('10.0.0.1', { 'x-forwarded-for': '203.0.113.9' }));
      expect(seen).toEqual(['203.0.113.9']);
    },
  );

  it('names a request by its key, or else by its address, and leaves out a limit that skips it', async () => {
    const { limiter } = await startLimiter({
      keyFunction: byHeader('x-key'),
      skip: (req) => req.headers.staff,
    });
    for (const headers of [{ 'x-key': 'k' }, { 'x-key': '' }, {}, { staff: '1' }])
      await limiter.consume(from('203.0.113.1', headers));
    await limiter.block(from('203.0.113.1', { 'x-key': 'k' }), 5);
    expect([await limiter.peek('k'), await limiter.peek({ ip: '203.0.113.1' })]).toMatchObject([
      { used: 1, retryAfterMs: 5000 },
      { used: 2, allowed: true },
    ]);
  });

  it('charges one policy for two keys, and takes the terms of a name that is registered', async () => {
    const { limiter } = await startLimiter({ policies: { plan: { maxRequests: 7 } } });
    const keyed = ['a', 'b'].map((key) => ({ name: 'plan', keyFunction: () => key }));
    const { limits } = await limiter.consume(from('203.0.113.1', {}), keyed);
    expect(limits).toMatchObject(Array(2).fill({ limit: 7, used: 1 }));
  });

  it('tells apart objects that differ in one field, or in a list that changes in place', async () => {
    const { limiter, clock } = await startLimiter();
    const endsInMs = async (limits: object) => (await limiter.consume('a', limits)).resetAtMs - clock.now();
    for (const windowSeconds of [5, 5, 6])
      expect(await endsInMs({ maxRequests: 9, windowSeconds })).toBe(windowSeconds * 1000);
    expect(await endsInMs({ maxRequests: 9 })).toBe(60_000);

    const blocking = { maxRequests: 0, blockSeconds: [100, 200] };
    await limiter.consume('b', blocking);
    blocking.blockSeconds[0] = 150;
    expect(await endsInMs(blocking)).toBe(150_000);
  });

  it('shares an unnamed budget by its maximum, computed or not, and follows an object that changes', async () => {
    const { limiter } = await startLimiter();
    const spec: any = { maxRequests: 5 };
    const used = async (limits: object) => (await limiter.consume('a', limits)).used;
    expect([
      await used(spec),
      await used({ maxRequests: () => 5 }),
      await used({ maxRequests: () => 6 }),
    ]).toEqual([1, 2, 1]);
    expect([await used({ maxRequests: Infinity }), await used({ maxRequests: () => Infinity })]).toEqual([
      1, 2,
    ]);
    expect([await used(Object.assign(spec, { cost: 2 })), await used({ maxRequests: 5 })]).toEqual([4, 5]);
    await limiter.reset('a', { maxRequests: () => 5 });
    expect(await used([spec, spec])).toBe(2);
  });

  it.each<[unknown[], RegExp]>([
    [[{ token: 'secret' }], /client: \[ 'token' \] in a call to the limiter/],
    [[null], /client: null /],
    [[NaN], /client: NaN /],
    [[{ ip: 'localhost' }], /ip: 'localhost' /],
    [['a', []], /the list is empty/],
    [['a', [null]], /limit: null /],
    [['a', Array(17).fill('default')], /at most 16/],
    [['a', 'default', { signal: {} }], /signal: {} /],
    [['a', 'default', { maxWaitMs: 0.5 }], /maxWaitMs: 0.5 /],
    [['a', { strategy: 'slidingWindow', maxRequests: () => 1e6 }], /at most 100000/],
  ])('rejects %p', async (args, message) => {
    const { limiter } = await startLimiter();
    await expect(Reflect.apply(limiter.consume, limiter, args)).rejects.toThrow(message);
  });
});

it('the log has a first refusal in the terms of its policy, and a summary of the busiest clients', async () => {
  jest.useFakeTimers();
  const policies = {
    monthly: { period: 'month' },
    jobs: { strategy: 'concurrency' },
    trial: { shadow: true },
  } as const;
  const { limiter, logs } = await startLimiter({ maxRequests: 0, policies, logRefusals: true });
  const refuse = (policy: string, host: number) => limiter.consume({ ip: `10.0.0.${host}` }, policy);
  for (const [policy, host] of [
    ['monthly', 1],
    ['jobs', 2],
    ['jobs', 2],
    ['trial', 3],
  ] as const)
    await refuse(policy, host);
  await pass(60_000);
  await refuse('default', 1);
  await pass(120_000);
  await refuse('default', 1);
  expect(logs).toEqual([
    'Refused 10.0.0.1 on a manual check: policy "monthly" allows 0 a month.',
    'Refused 10.0.0.2 on a manual check: policy "jobs" allows 0 at a time.',
    'Would have refused 10.0.0.3 on a manual check: policy "trial" allows 0 in 60 s.',
    'In the last minute: 3 refused and 1 refused in shadow. Clients: 3, led by 10.0.0.2 (2), 10.0.0.1 (1), 10.0.0.3 (1).',
    'In the last minute: 1 refused and 0 refused in shadow. Clients: 1, led by 10.0.0.1 (1).',
    'Refused 10.0.0.1 on a manual check: policy "default" allows 0 in 60 s.',
  ]);
  for (let i = 0; i < 2000; i++) await limiter.consume(i);
  await pass(60_000);
  expect(logs.slice(6 + 19)).toEqual([
    expect.stringContaining('2001 refused and 0 refused in shadow. Clients: 1000 or more'),
  ]);
});
