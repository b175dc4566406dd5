// The fixture is what deployed apps hold. If a test here fails, change the code or add a format: never the fixture.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { command } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';

/** Each key, and its value in hex. */
const FIXTURE: Record<string, string> = JSON.parse(
  readFileSync(join(__dirname, '../fixtures/format-2/redis.json'), 'utf8'),
);
const START_MS = Date.UTC(2030, 0, 1);

const places = { scope: 'places', strategy: 'concurrency', limit: 3, windowMs: 30_000 };
const steps = { limit: 1, windowMs: 60_000, blockMs: 1000, blockStepsMs: [1000, 500_000] };
const steppedWindow = { ...steps, scope: 'stepped-window', strategy: 'fixedWindow' };
const steppedLog = { ...steps, scope: 'stepped-log' };

describeWith('redis', 'format 2 in Redis', (server) => {
  let redis: Redis;
  let store: RedisStore;
  beforeAll(() => {
    redis = new Redis(server().url);
    store = new RedisStore(redis);
  });
  beforeEach(() => redis.flushall());
  afterAll(() => redis.disconnect());

  const run = async (kind, charge, atMs) =>
    (await store.execute(command(kind, charge, START_MS + atMs))).outcomes[0];
  const stored = async () => {
    const keys = (await redis.keys('rate-limit:{*')).sort();
    const values = await Promise.all(keys.map((key) => redis.getBuffer(key)));
    return Object.fromEntries(keys.map((key, i) => [key, values[i]!.toString('hex')]));
  };
  const load = () =>
    Promise.all(Object.entries(FIXTURE).map(([key, hex]) => redis.set(key, Buffer.from(hex, 'hex'))));

  it('is what the store writes for leases and strikes', async () => {
    await run('consume', { ...places, leaseId: 2 ** 48 }, 0);
    await run('consume', { ...places, leaseId: 7, cost: 2 }, 5000);
    for (const charge of [steppedWindow, steppedLog])
      for (const atMs of [0, 1]) await run('consume', charge, atMs);
    expect(await stored()).toEqual(FIXTURE);
  });

  it('is read back: leases, each with its cost and its end', async () => {
    await load();
    expect(await run('peek', places, 29_999)).toMatchObject({ fits: false, used: 3 });
    expect(await run('renew', { ...places, leaseId: 2 ** 48 }, 30_000)).toMatchObject({
      fits: false,
      used: 2,
    });
    expect(await run('renew', { ...places, leaseId: 7 }, 30_000)).toMatchObject({ fits: true, used: 2 });
  });

  it.each([steppedWindow, steppedLog])('is read back: the strikes of a $scope', async (charge) => {
    await load();
    expect(await run('consume', charge, 60_000)).toMatchObject({ fits: true });
    expect(await run('consume', charge, 60_000)).toMatchObject({ retryAtMs: START_MS + 560_000 });
  });

  it('is kept until the strikes are forgotten', async () => {
    for (let i = 0; i < 2; i++) await store.execute(command('consume', { ...steppedLog, windowMs: 30_000 }));
    expect(await redis.pttl(Object.keys(await stored())[0])).toBeGreaterThan(450_000);
  });

  it('is not used for a debt, a calendar period, a resolution or an ended block', async () => {
    await run('spend', { scope: 'debt', strategy: 'tokenBucket', cost: 35 }, 0);
    await run('consume', { scope: 'month', strategy: 'fixedWindow', periodsMs: [START_MS, 2 * START_MS] }, 0);
    await run('consume', { scope: 'coarse', resolutionMs: 1000 }, 0);
    for (const kind of ['block', 'unblock']) await run(kind, { scope: 'blocked', blockMs: 1000 }, 0);
    expect(Object.values(await stored()).map((hex) => hex.slice(-6))).toEqual(Array(4).fill('524c01'));
  });

  it.each([
    ['lacks a byte', (value: Buffer) => value.subarray(1)],
    ['has a cost that is no number', (value: Buffer) => (value.writeDoubleLE(NaN, 8), value)],
  ])('refuses a list of leases that %s', async (_, damage) => {
    const key = Object.keys(FIXTURE).find((name) => name.endsWith('places'))!;
    await redis.set(key, damage(Buffer.from(FIXTURE[key], 'hex')));
    await expect(run('consume', { ...places, leaseId: 1 }, 31_000)).rejects.toThrow(/corrupt/);
  });
});
