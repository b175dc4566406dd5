// The fixture is what deployed apps hold. If a test here fails, change the code or add a format: never the fixture.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { startService } from '../support/app.js';
import { describeWith } from '../support/servers/index.js';

/** Each key, and its value in hex. */
const FIXTURE: Record<string, string> = JSON.parse(
  readFileSync(join(__dirname, '../fixtures/format-1/redis.json'), 'utf8'),
);
const START_MS = Date.UTC(2030, 0, 1);
const ADDRESS = { ip: '203.0.113.7' };
const UNNAMED = { maxRequests: 7, windowSeconds: 3600 };

const policies = {
  fixed: { strategy: 'fixedWindow', maxRequests: 5 },
  sliding: { strategy: 'slidingWindow', maxRequests: 5 },
  bucket: { strategy: 'tokenBucket', maxRequests: 5 },
  login: { maxRequests: 1, blockSeconds: 900 },
} as const;

describeWith('redis', 'format 1 in Redis', (server) => {
  let redis: Redis;
  beforeAll(() => void (redis = new Redis(server().url)));
  beforeEach(() => redis.flushall());
  afterAll(() => redis.disconnect());

  const start = () => startService({ policies, storage: new RedisStore(redis), storeTimeoutMs: 30_000 });

  it('is what the store writes', async () => {
    const { service, clock } = await start();
    for (const [atMs, cost] of [
      [1000, 1],
      [5000, 2],
      [16_000, 1],
    ]) {
      clock.set(START_MS + atMs);
      await service.consume('alice', ['fixed', 'sliding', 'bucket'], { cost });
    }
    await service.consume(ADDRESS, 'login');
    await service.consume(ADDRESS, 'login');
    await service.block('mallory', 120, 'sliding');
    await service.consume(42, UNNAMED, { cost: 2 });

    const written: Record<string, string> = {};
    for (const key of (await redis.keys('rate-limit:{*')).sort()) {
      written[key] = (await redis.getBuffer(key))!.toString('hex');
    }
    expect(written).toEqual(FIXTURE);
  });

  it.each([
    ['a fixed window', 'alice', 'fixed', 2, { remaining: 1, retryAfterMs: 40_000 }],
    ['the first entry of a log', 'alice', 'sliding', 2, { remaining: 1, retryAfterMs: 41_000 }],
    ['a later entry of a log', 'alice', 'sliding', 4, { remaining: 1, retryAfterMs: 45_000 }],
    // Four tokens were taken from a bucket that has gained one every 12 s since the first.
    ['a bucket, with its fraction of a token', 'alice', 'bucket', 3, { remaining: 2, retryAfterMs: 5000 }],
    ['a block that a refusal started', ADDRESS, 'login', 1, { remaining: 0, retryAfterMs: 896_000 }],
    ['a block on an empty log', 'mallory', 'sliding', 1, { remaining: 0, retryAfterMs: 116_000 }],
    ['an unnamed limit', 42, UNNAMED, 6, { remaining: 5, retryAfterMs: 3_580_000 }],
  ])('is read back: %s', async (_, client, limit, cost, refusal) => {
    for (const [key, hex] of Object.entries(FIXTURE)) await redis.set(key, Buffer.from(hex, 'hex'));
    const { service, clock } = await start();
    const consume = () => service.consume(client, limit, { cost });

    clock.set(START_MS + 20_000);
    expect(await consume()).toMatchObject({ allowed: false, degraded: false, ...refusal });
    clock.advance(refusal.retryAfterMs);
    expect(await consume()).toMatchObject({ allowed: true, degraded: false });
  });
});
