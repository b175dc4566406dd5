import { Redis } from 'ioredis';
import { RedisStore } from 'nestjs-rate-limits/redis';
import { command, context, STRATEGIES } from '../support/redis-commands.js';
import { describeWith } from '../support/servers/index.js';
import { connect } from '../support/stores.js';

const NOW_MS = 1_800_000_000_000;

describe.each(['redis', 'valkey'] as const)('%s', (name) => {
  describeWith(name, 'what RedisStore keeps', (server) => {
    let redis: Redis;
    let store: RedisStore;
    beforeAll(async () => {
      redis = new Redis(server().url);
      store = new RedisStore(redis);
      await store.open(context(30_000));
    });
    beforeEach(() => redis.flushall());
    afterAll(() => redis.disconnect());

    const run = (...parameters: Parameters<typeof command>) => store.execute(command(...parameters));
    const keyOf = async (scope) => (await redis.keys(`*}${scope}`))[0];
    const endOfTtl = async (key) => Number(await redis.call('PEXPIRETIME', key));

    it('names no client, in a key or a value', async () => {
      const client = 'secret-token';
      await run(
        'consume',
        STRATEGIES.map((strategy) => ({ scope: strategy, strategy, client })),
      );

      const keys = await redis.keys('*');
      expect(keys.filter((key) => !key.includes('receipt')).sort()).toEqual(
        STRATEGIES.map((scope) => expect.stringMatching(`^rate-limit:\\{[0-9a-f]{32}\\}${scope}$`)),
      );
      for (const key of keys) expect(key + (await redis.get(key))).not.toContain(client);
    });

    it('writes nothing for a peek, a refusal or a refund of nothing', async () => {
      await run('peek', { scope: 'a' });
      await run('consume', [{ scope: 'a' }, { scope: 'b', cost: 11 }]);
      await run('refund', { scope: 'a', lapsesAtMs: NOW_MS + 1 }, NOW_MS);
      expect(await redis.keys('*')).toEqual([]);
    });

    describe.each(STRATEGIES)('a %s budget', (strategy) => {
      const charge = { scope: 'a', strategy, windowMs: 64_000 };

      it('has a TTL that ends a few seconds after it expires, and follows a longer block', async () => {
        for (let i = 0; i < 3; i++) {
          const { nowMs, outcomes } = await run('consume', charge);
          const expiresAtMs = strategy === 'tokenBucket' ? nowMs + charge.windowMs : outcomes[0].lapsesAtMs;
          const lateMs = (await endOfTtl(await keyOf('a'))) - expiresAtMs;
          expect(lateMs).toBeGreaterThanOrEqual(1000);
          expect(lateMs).toBeLessThan(10_000);
        }
        const { nowMs } = await run('block', { ...charge, blockMs: 3_600_000 });
        expect(await endOfTtl(await keyOf('a'))).toBeGreaterThanOrEqual(nowMs + 3_601_000);
        for (const key of await redis.keys('*')) expect(await redis.pttl(key)).toBeGreaterThan(0);
      });

      it("is kept a minute longer by an app's own clock, which may stand still", async () => {
        await run('consume', { ...charge, windowMs: 1 }, 5);
        expect(await redis.pttl(await keyOf('a'))).toBeGreaterThan(45_000);
      });

      const rewrite = (change) => async (key) => redis.set(key, change(await redis.getBuffer(key)));
      const putSpent = (spent) => rewrite((value) => (value.writeDoubleLE(spent, value.length - 35), value));

      it.each([
        ['text', rewrite(() => 'hello'), /corrupt/],
        ['an empty string', rewrite(() => ''), /corrupt/],
        ['a truncated value', rewrite((value) => value.subarray(0, -5)), /corrupt/],
        ['a count that is no number', putSpent(NaN), /corrupt/],
        ['a negative count', putSpent(-1), /corrupt/],
        ['a fractional count', putSpent(1.5), /corrupt/],
        ['a hash', (key) => redis.multi().del(key).hset(key, 'a', 1).exec(), /does not hold a string/],
        [
          'a newer format',
          rewrite(() => 'whatever comes next RL\x03'),
          /format 3, newer than this release's 2/,
        ],
      ])('that is replaced by %s fails alone, and is left for reset', async (_, damage, message) => {
        await run('consume', charge, NOW_MS);
        const key = await keyOf('a');
        await damage(key);
        const damaged = await redis.dumpBuffer(key);

        const [before, ...answers] = await Promise.allSettled([
          run('consume', { scope: 'b' }, NOW_MS),
          run('consume', [{ scope: 'b' }, charge, { scope: 'c' }], NOW_MS),
          ...['consume', 'peek', 'block', 'refund'].map((kind) =>
            run(kind, { ...charge, blockMs: 1000, lapsesAtMs: NOW_MS + 1 }, NOW_MS),
          ),
          run('consume', [{ scope: 'b' }, { scope: 'c' }], NOW_MS),
        ]);
        expect(before).toMatchObject({ value: { outcomes: [{ remaining: 9 }] } });
        expect(answers.pop()).toMatchObject({ value: { outcomes: [{ remaining: 8 }, { remaining: 9 }] } });
        for (const answer of answers) {
          expect(answer).toMatchObject({
            reason: { name: 'UnreadableBudgetError', message: expect.stringMatching(message) },
          });
        }
        expect(await redis.dumpBuffer(key)).toEqual(damaged);

        await run('reset', charge, NOW_MS);
        expect((await run('consume', charge, NOW_MS)).outcomes[0].remaining).toBe(9);
      });
    });

    it('reports a corrupt log entry when a check comes to need it', async () => {
      const charge = { scope: 'a', windowMs: 100 };
      for (const ms of [0, 1, 2]) await run('consume', charge, NOW_MS + ms);
      await redis.setrange(await keyOf('a'), 16, Buffer.alloc(16, 0xff));
      const damaged = await redis.getBuffer(await keyOf('a'));

      await expect(run('consume', charge, NOW_MS + 100)).rejects.toThrow(/corrupt/);
      expect(await redis.getBuffer(await keyOf('a'))).toEqual(damaged);
    });

    it('drops the lapsed entries of a log, and moves only a few bytes for a check on a long one', async () => {
      const charge = { scope: 'a', limit: 2000, windowMs: 2000 };
      const hit = (ms) => run('consume', charge, NOW_MS + ms);
      await Promise.all(Array.from({ length: 6100 }, (_, ms) => hit(ms)));
      expect(await redis.strlen(await keyOf('a'))).toBeLessThan(2000 * 16 * 1.4);

      const monitor = await redis.monitor();
      const calls: string[][] = [];
      const seen = new Promise((resolve) =>
        monitor.on('monitor', (_, call) => (call[0] === 'echo' ? resolve(call) : calls.push(call))),
      );
      expect((await hit(6100)).outcomes[0]).toMatchObject({ fits: true, remaining: 0 });
      await redis.echo('done');
      await seen.finally(() => monitor.disconnect());

      const onLog = calls.filter(([, key]) => key?.endsWith('}a'));
      expect(new Set(onLog.map(([verb]) => verb))).toEqual(new Set(['GETRANGE', 'SETRANGE', 'PEXPIRE']));
      expect(onLog.length).toBeLessThan(8);
    });

    it('sends the checks of one tick in one script call', async () => {
      await redis.config('RESETSTAT');
      await Promise.all(Array.from({ length: 30 }, (_, i) => run('consume', { scope: 'a', client: `${i}` })));
      expect(await redis.info('commandstats')).toMatch(/cmdstat_evalsha:calls=1,/);
    });

    it.each([
      ['ioredis', { keyPrefix: 'app:', stringNumbers: true, enableAutoPipelining: true }],
      ['redis', { keyPrefix: 'app:', RESP: 2 }],
    ] as const)('follows the options of a client from %s: %j', async (target, connection) => {
      const other = await connect(target, server().url, { connection, store: { keyPrefix: 'limits:' } });
      const answer = await other.store.execute(command('consume', { scope: 'a' })).finally(other.close);
      expect(answer.outcomes[0]).toMatchObject({ fits: true, remaining: 9 });
      expect(await keyOf('a')).toMatch(/^app:limits:\{/);
    });
  });
});
