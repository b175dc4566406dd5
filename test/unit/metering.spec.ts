import { inspect } from 'node:util';
import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

const at = (iso: string) => Date.parse(iso);
const requestOf = (user: object) => ({ req: { ip: '203.0.113.1', ...user } });

describe.each(['memory', 'a shared store'])('on %s', (where) => {
  const start = (options: object) =>
    startLimiter({ storage: where === 'memory' ? 'memory' : fakeStore().storage, ...options });

  describe('a period', () => {
    const anchor = new Date('2027-01-31T09:30Z');

    it.each([
      [{ period: 'month' }, '2027-02-10T00:00Z', '2027-03-01T00:00Z'],
      [{ period: 'week' }, '2027-02-10T00:00Z', '2027-02-15T00:00Z'],
      [{ period: 'day', timeZone: 'America/New_York' }, '2027-03-14T12:00Z', '2027-03-15T04:00Z'],
      [{ period: 'month', anchor }, '2027-02-28T09:29Z', '2027-02-28T09:30Z'],
      [{ period: 'month', anchor: '2027-01-31T10:30+01:00' }, '2027-02-28T09:30Z', '2027-03-31T09:30Z'],
      [{ period: 'month', anchor: async () => anchor }, '2027-02-28T09:30Z', '2027-03-31T09:30Z'],
      [
        { period: 'year', anchor: () => null, timeZone: () => 'Asia/Tokyo' },
        '2027-02-10T00:00Z',
        '2027-12-31T15:00Z',
      ],
    ])('%p at %s ends at %s', async (policy, now, end) => {
      const { limiter, clock } = await start({ ...policy, maxRequests: 1 });
      // Before and after: the clock leaves the periods that were worked out for it.
      await limiter.consume('earlier');
      clock.set(at(now));
      expect(await limiter.consume('a')).toMatchObject({ allowed: true, resetAtMs: at(end) });
      expect(await limiter.consume('a')).toMatchObject({ allowed: false, resetAtMs: at(end) });
      clock.set(at(end));
      expect((await limiter.consume('a')).allowed).toBe(true);
    });

    it('mints no budget when its anchor changes', async () => {
      const { limiter, clock } = await start({ period: 'month', maxRequests: 1, anchor: (req) => req.since });
      clock.set(at('2027-02-10T00:00Z'));
      await limiter.consume(requestOf({ since: anchor }));
      clock.set(at('2027-02-20T00:00Z'));
      const moved = requestOf({ since: at('2027-02-15T00:00Z') });
      expect(await limiter.consume(moved)).toMatchObject({
        allowed: false,
        resetAtMs: at('2027-02-28T09:30Z'),
      });
      clock.set(at('2027-02-28T09:30Z'));
      expect(await limiter.consume(moved)).toMatchObject({
        allowed: true,
        resetAtMs: at('2027-03-15T00:00Z'),
      });
    });

    it('can be written in a call, and quotes its own length for a cost that never fits', async () => {
      const { limiter, clock } = await start({});
      clock.set(at('2027-02-01T00:00Z'));
      const refusal = await limiter.consume('a', { period: 'month', maxRequests: 1, cost: 2 });
      expect(refusal.retryAfterMs).toBe(28 * 86_400_000);
    });

    it.each([
      [{ timeZone: () => 'Mars/Olympus' }, /timeZone: 'Mars\/Olympus' in what a function .* IANA/],
      [{ anchor: () => new Date('soon') }, /anchor: Invalid Date in what a function/],
      [{ anchor: (req) => req.since }, /computes its anchor, .* Pass { req }/],
    ])('rejects what a function gets wrong, and charges nothing: %#', async (policy, message) => {
      const { limiter } = await start({ policies: { plan: { period: 'month', ...policy } } });
      await expect(limiter.consume('a', ['default', 'plan'])).rejects.toThrow(message);
      expect((await limiter.peek('a')).used).toBe(0);
    });
  });

  describe.each(['fixedWindow', 'slidingWindow', 'tokenBucket'])('settle() on a %s', (strategy) => {
    it.each([0, 250, 600, 3000])('replaces an estimate of 600 with %d, once', async (cost) => {
      const { limiter } = await start({ strategy, maxRequests: 1000 });
      await limiter.consume('a');
      const decision = await limiter.consume('a', undefined, { cost: 600 });
      await Promise.all([limiter.settle(decision, cost), limiter.settle(decision, 5)]);
      expect(await limiter.peek('a')).toMatchObject({ used: 1 + cost, remaining: Math.max(0, 999 - cost) });
      await limiter.refund(decision);
      expect((await limiter.peek('a')).used).toBe(1);
    });
  });

  it('a bucket repays a debt at its own rate', async () => {
    const { limiter } = await start({ strategy: 'tokenBucket', maxRequests: 1000 });
    await limiter.settle(await limiter.consume('a', undefined, { cost: 0 }), 3000);
    expect(await limiter.consume('a')).toMatchObject({ allowed: false, retryAfterMs: 120_060 });
  });

  it('settle() does nothing for a refusal, a peek, an exempt client or a refunded call', async () => {
    const { limiter } = await start({ maxRequests: 5, exempt: '10.0.0.1' });
    const [refunded, racing] = [await limiter.consume('a'), await limiter.consume('a')];
    await limiter.refund(refunded);
    await Promise.all([limiter.settle(racing, 4), limiter.refund(racing)]);
    const others = [
      limiter.consume('a', undefined, { cost: 6 }),
      limiter.peek('a'),
      limiter.consume({ ip: '10.0.0.1' }),
    ];
    for (const decision of [refunded, ...(await Promise.all(others))]) await limiter.settle(decision, 3);
    expect((await limiter.peek('a')).used).toBe(0);
  });

  it.each<[unknown, RegExp]>([
    [5, /several limits, so say which: { "default": …, "tokens": …, "jobs": … }/],
    [{ tokens: 5, plan: 1 }, /policy: 'plan' .* limits are default, tokens, jobs/],
    [{ tokens: 5, default: -1 }, /cost: -1 /],
    [{ tokens: 1.5 }, /cost: 1.5 /],
    [{ tokens: 5, jobs: 2 }, /policy: 'jobs' .* Use release/],
    [[5], /cost: \[ 5 \] /],
  ])('settle() rejects %p, and changes nothing', async (cost, message) => {
    const { limiter } = await start({ policies: { tokens: {}, jobs: { strategy: 'concurrency' } } });
    const decision = await limiter.consume('a', ['default', 'tokens', 'jobs']);
    await expect(limiter.settle(decision, cost as never)).rejects.toThrow(message);
    await expect(limiter.settle({ ...decision }, { tokens: 1 })).rejects.toThrow(/not a copy/);
    await limiter.settle(decision, { tokens: 7 });
    expect((await limiter.peek('a', ['default', 'tokens'])).limits).toMatchObject([{ used: 1 }, { used: 7 }]);
  });

  it('Infinity counts past 2^31, binds last, and still honours a block', async () => {
    const { limiter } = await start({ policies: { usage: { maxRequests: () => Infinity } } });
    for (const cost of [3e9, 4e9]) await limiter.consume('a', 'usage', { cost });
    expect(await limiter.consume('a', 'usage')).toMatchObject({
      limit: Infinity,
      remaining: Infinity,
      used: 7e9 + 1,
    });
    expect((await limiter.consume('a', ['usage', 'default'])).policy).toBe('default');
    await limiter.block('a', 5, 'usage');
    expect(await limiter.consume('a', 'usage')).toMatchObject({ allowed: false, retryAfterMs: 5000 });
  });

  it('a resolution rounds lapses up, and allows a large maximum', async () => {
    const { limiter, clock } = await start({
      strategy: 'slidingWindow',
      resolutionSeconds: 10,
      maxRequests: 1e9,
    });
    clock.advance(1);
    await limiter.consume('a', undefined, { cost: 1e9 });
    expect((await limiter.consume('a')).retryAfterMs).toBe(69_999);
  });

  it('a list of blocks is taken in turn, and starts over after a reset', async () => {
    const { limiter, clock } = await start({ maxRequests: 1, windowSeconds: 1, blockSeconds: '60, 300' });
    const offend = async () => {
      await limiter.consume('a');
      const { retryAfterMs } = await limiter.consume('a');
      clock.advance(retryAfterMs);
      return retryAfterMs / 1000;
    };
    expect([await offend(), await offend(), await offend()]).toEqual([60, 300, 300]);
    await limiter.reset('a');
    expect(await offend()).toBe(60);
  });

  it('unblock() keeps what was spent', async () => {
    const { limiter } = await start({});
    await limiter.consume('a');
    await limiter.block('a', 600);
    await limiter.unblock('a');
    expect(await limiter.consume('a')).toMatchObject({ allowed: true, used: 2 });
  });

  it('each threshold is reported by the call that reaches it, with a key that no log shows', async () => {
    const key = `secret ${'k'.repeat(100)}`;
    const { limiter, clock, eventsOf } = await start({ maxRequests: 100, thresholds: [1, 0.07, 0.8, 1.5] });
    const sharesAfter = async (work: Promise<unknown>) => (
      await work,
      eventsOf('threshold').map(({ share }) => share)
    );
    const spend = (cost: number) => limiter.consume(key, undefined, { cost });

    expect(await sharesAfter(spend(6))).toEqual([]);
    expect(await sharesAfter(spend(1))).toEqual([0.07]);
    expect(await sharesAfter(Promise.all([spend(1), spend(101), limiter.peek(key)]))).toEqual([0.07]);
    expect(await sharesAfter(limiter.settle(await spend(1), 100))).toEqual([0.07, 0.8, 1]);
    clock.advance(60_000);
    expect(await sharesAfter(spend(7))).toEqual([0.07, 0.8, 1, 0.07]);

    const [event] = eventsOf('threshold');
    expect(event).toEqual({
      type: 'threshold',
      policy: 'default',
      share: 0.07,
      client: expect.stringMatching(/^key:/),
    });
    expect(event.key).toBe(key);
    expect(inspect(event) + JSON.stringify(event)).not.toContain('secret');
  });
});

it('a threshold that is crossed in an outage is reported once, when the store hears of it', async () => {
  jest.useFakeTimers();
  const { storage, link } = fakeStore();
  const { limiter, eventsOf } = await startLimiter({ storage, maxRequests: 2, thresholds: [1] });
  link.before = fail;
  for (let i = 0; i < 3; i++) await limiter.consume({ ip: '203.0.113.1' });
  expect(eventsOf('threshold')).toEqual([]);
  link.before = () => {};
  await pass(2000);
  expect(eventsOf('threshold').map(({ client, key }) => [client, key])).toEqual([
    ['203.0.113.1', '203.0.113.1'],
  ]);
});

it("the store's clock picks the period, however wrong the node's is", async () => {
  const { storage } = fakeStore({ clock: () => at('2040-02-10T00:00Z') });
  const { limiter } = await startLimiter({ storage, clock: undefined, period: 'month', blockSeconds: 60 });
  expect(await limiter.consume('a')).toMatchObject({ used: 1, resetAtMs: at('2040-03-01T00:00Z') });
});

describe('a store with only the basic interface', () => {
  const storage = () => fakeStore({ isBasic: true }).storage;

  it.each([
    [{ period: 'day' }, /'calendar', which is needed by period of the policy "plan"/],
    [{ strategy: 'concurrency' }, /'concurrency', which is needed by strategy of/],
    [{ maxRequests: Infinity }, /'usage', which is needed by maxRequests of/],
    [{ strategy: 'slidingWindow', resolutionSeconds: 1 }, /'resolution', .* resolutionSeconds of/],
    [{ blockSeconds: [1, 2] }, /'blockSteps', .* blockSeconds of/],
  ])('fails start-up for %p', async (plan, message) => {
    await expect(startLimiter({ storage: storage(), policies: { plan } as never })).rejects.toThrow(message);
  });

  it('has used, thresholds and lower settlements, and names what it lacks for the rest', async () => {
    const { limiter, eventsOf } = await startLimiter({
      storage: storage(),
      maxRequests: 10,
      thresholds: [0.5],
    });
    const decision = await limiter.consume('a', undefined, { cost: 5 });
    await expect(limiter.settle(decision, 6)).rejects.toThrow(/'spend', which is needed by settle/);
    await expect(limiter.unblock('a')).rejects.toThrow(/'unblock'/);
    await expect(limiter.override('a', 'default', { maxRequests: 1 })).rejects.toThrow(/offer records/);
    await expect(limiter.consume('a', { maxRequests: () => Infinity })).rejects.toThrow(/'usage'/);
    await limiter.settle(decision, 2);
    expect([decision.used, (await limiter.peek('a')).used, eventsOf('threshold').length]).toEqual([5, 2, 1]);
  });
});
