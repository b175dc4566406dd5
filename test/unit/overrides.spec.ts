import { byHeader } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const policies = {
  plan: { maxRequests: () => 5, keyFunction: byHeader('x-key') },
  burst: { strategy: 'tokenBucket' },
} as const;

describe.each(['memory', 'a shared store'])('an override on %s', (where) => {
  const start = () =>
    startLimiter({ policies, storage: where === 'memory' ? 'memory' : fakeStore().storage });

  it("of a client wins over its policy's, which wins over the code, and what was spent stays", async () => {
    const { limiter } = await start();
    const limits = async () =>
      [await limiter.peek('a', 'plan'), await limiter.peek('b', 'plan'), await limiter.peek('a')].map(
        ({ limit }) => limit,
      );
    await limiter.consume('a', 'plan', { cost: 4 });
    await limiter.override({ req: { ip: '203.0.113.1', headers: { 'x-key': 'a' } } }, 'plan', {
      maxRequests: 3,
    });
    expect(await limits()).toEqual([3, 5, 60]);
    expect(await limiter.consume('a', 'plan')).toMatchObject({ allowed: false, used: 4 });
    await limiter.override(null, 'plan', { maxRequests: Infinity });
    expect(await limits()).toEqual([3, Infinity, 60]);
    await limiter.clearOverride('a', 'plan');
    expect(await limits()).toEqual([Infinity, Infinity, 60]);
    await limiter.clearOverride(null, 'plan');
    expect(await limits()).toEqual([5, 5, 60]);
  });

  it('is logged, listed until it expires, and can be cleared as it is listed', async () => {
    const { limiter, clock, logs } = await start();
    await limiter.override({ ip: '203.0.113.1' }, 'default', {
      maxRequests: 0,
      seconds: 90,
      reason: 'abusé\n"x"',
    });
    await limiter.override('secret', 'default', { maxRequests: 100 });
    const [first, second] = await limiter.overrides();
    expect(first).toEqual({
      policy: 'default',
      client: '203.0.113.1',
      maxRequests: 0,
      expiresAtMs: clock.now() + 90_000,
      reason: 'abusé\n"x"',
    });
    expect((await limiter.consume({ ip: '203.0.113.1' })).allowed).toBe(false);

    clock.advance(90_000);
    expect((await limiter.consume({ ip: '203.0.113.1' })).limit).toBe(60);
    await limiter.clearOverride(second.client, 'default');
    expect(await limiter.overrides()).toEqual([]);
    expect(logs).toEqual([
      'Override: policy "default" for 203.0.113.1 now allows 0 for 90 s, because "abusé\\n\\"x\\"".',
      `Override: policy "default" for ${second.client} now allows 100.`,
      `Override cleared: policy "default" for ${second.client}.`,
    ]);
  });

  it.each<[string, object, RegExp]>([
    ['nope', { maxRequests: 1 }, /Unknown policy "nope"/],
    ['plan', {}, /maxRequests: undefined .* needs the new maximum/],
    ['plan', { maxRequests: -1 }, /maxRequests: -1 /],
    ['burst', { maxRequests: Infinity }, /maxRequests: Infinity .* tokenBucket/],
    ['plan', { maxRequests: 1, seconds: 0 }, /seconds: 0 /],
    ['plan', { maxRequests: 1, reason: 'x'.repeat(501) }, /at most 500 characters/],
  ])('rejects bad input, case %#', async (policy, options, message) => {
    const { limiter } = await start();
    await expect(limiter.override('a', policy, options as never)).rejects.toThrow(message);
    expect(await limiter.overrides()).toEqual([]);
  });
});

it('there can be 10,000, not counting those that have expired', async () => {
  const { limiter, clock } = await startLimiter();
  for (let i = 0; i < 10_000; i++) await limiter.override(i, 'default', { maxRequests: 1, seconds: i + 1 });
  await expect(limiter.override('more', 'default', { maxRequests: 1 })).rejects.toThrow(/already 10000/);
  await limiter.override(5, 'default', { maxRequests: 2 });
  clock.advance(1000);
  await limiter.override('more', 'default', { maxRequests: 1 });
  expect(await limiter.overrides()).toHaveLength(10_000);
});

it('holds on every node within two seconds, after a restart and through an outage, with no key stored', async () => {
  const { storage, link, texts, commands } = fakeStore();
  const start = () => startLimiter({ storage });
  const [{ limiter }, { limiter: there }] = [await start(), await start()];
  await limiter.override('secret', 'default', { maxRequests: 7, reason: 'é' });
  await limiter.override('gone', 'default', { maxRequests: 8 });
  await pass(1000);
  await limiter.clearOverride('gone', 'default');
  await pass(1000);
  const { limiter: restarted } = await start();
  expect([(await there.peek('secret')).limit, (await there.peek('gone')).limit]).toEqual([7, 60]);
  expect(await restarted.overrides()).toEqual(await limiter.overrides());
  expect(commands).toHaveLength(2);
  expect([...texts.get('overrides')!.values()].join()).toMatch(/^(?!.*secret)[ -~]+$/);

  link.before = fail;
  await pass(5000);
  expect(await restarted.consume('secret')).toMatchObject({ limit: 7, degraded: true });
  await expect(limiter.override('secret', 'default', { maxRequests: 9 })).rejects.toThrow(
    /store is down: refused/,
  );
  await expect(limiter.clearOverride('secret', 'default')).rejects.toThrow(/store is down/);
  expect((await limiter.peek('secret')).limit).toBe(7);
});

it('warns once of a store that denies the records alone', async () => {
  const { storage, link } = fakeStore();
  link.before = (command) => command ?? fail();
  const { limiter, logs } = await startLimiter({ storage });
  await pass(10_000);
  await expect(limiter.override('a', 'default', { maxRequests: 1 })).rejects.toThrow(/store failed: refused/);
  expect(logs).toEqual([expect.stringMatching(/^Could not read the overrides.*: refused/)]);
});

it('ignores a corrupt record, and finds within a minute one whose version was never written', async () => {
  const { storage, texts } = fakeStore();
  const { limiter, logs } = await startLimiter({ storage });
  await limiter.override(null, 'default', { maxRequests: 7 });
  await pass(1000);
  const records = texts.get('overrides')!;
  for (const [id, text] of records) records.set(id, text.replace('"7"', '"8"'));
  records.set('bad', '["default",null,null,"-1"]');
  await pass(2000);
  expect((await limiter.peek('a')).limit).toBe(7);
  await pass(60_000);
  expect((await limiter.peek('a')).limit).toBe(8);
  expect(logs.at(-1)).toMatch(/override is corrupt/);
});
