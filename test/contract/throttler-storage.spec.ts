import { AsyncLocalStorage } from 'node:async_hooks';
import { Logger } from '@nestjs/common';
import { ThrottlerStorageService } from '@nestjs/throttler';
import fc from 'fast-check';
import { RateLimitConfigError } from 'nestjs-rate-limits/limiter';
import { RateLimitThrottlerStorage } from 'nestjs-rate-limits/throttler';
import { ManualClock } from '../../src/testing/manual-clock.js';
import { describeSharedEngines, type Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { fail, fakeStore, hang, pass } from '../support/limiter.js';
import { connect } from '../support/stores.js';

const TTL = 4000;
const DAY = 86_400_000;

let clock: ManualClock;
let logs: string[];
let closers: (() => unknown)[];

beforeEach(() => {
  clock = new ManualClock();
  logs = [];
  closers = [];
  const record = (message) => void logs.push(message);
  Logger.overrideLogger({ log: record, warn: record, error: record });
});

function storageWith(options = {}) {
  const storage = new RateLimitThrottlerStorage({ clock: clock.now, logRefusals: false, ...options });
  closers.unshift(() => storage.onApplicationShutdown());
  return storage;
}

afterEach(async () => {
  jest.useRealTimers();
  for (const close of closers) await close();
});

async function storageAt(place?: Place) {
  if (!place) return storageWith();
  const { store, close } = await connect(place.target, place.url, { store: place.store });
  closers.unshift(close);
  return storageWith({ storage: store, storeTimeoutMs: 30_000 });
}

/** Throttler's own storage, on the manual clock. It reads the time before its first `await`. */
function oracle() {
  const service = new ThrottlerStorageService();
  closers.push(() => service.onApplicationShutdown());
  return (...args: Parameters<typeof service.increment>) => {
    const { now } = Date;
    Date.now = clock.now;
    return service.increment(...args).finally(() => (Date.now = now));
  };
}

async function statusesOf(storage, count, ...terms) {
  const statuses: number[] = [];
  while (count-- > 0) statuses.push((await storage.increment('key', ...terms)).isBlocked ? 429 : 200);
  return statuses;
}

function matchesThrottler(place: () => Place | undefined, steps: number) {
  const traffic = fc.record({
    pauseMs: fc.constantFrom(0, 0, 0, 0, 0, 1, 1, 250, 499, 500, 999, 1000, 1500, TTL - 1, TTL),
    client: fc.constantFrom('a', 'a', 'a', 'b'),
    node: fc.nat(1),
  });

  it("answers random traffic as throttler's own storage does, with blocks of every length", async () => {
    const where = place();
    const first = await storageAt(where);
    const isShared = where && where.target !== 'sqljs';
    const nodes = [first, isShared ? await storageAt(where) : first];
    const expectedOf = oracle();

    for (const blockMs of [0, 1, 1500, TTL, 9000]) {
      let refusals = 0;
      for (const { pauseMs, client, node } of fc.sample(traffic, { seed: blockMs + 1, numRuns: steps })) {
        clock.advance(pauseMs);
        const args = [`${client}${blockMs}`, TTL, client === 'a' ? 3 : 1, blockMs, 'short'] as const;
        const expected = await expectedOf(...args);
        const actual = await nodes[node].increment(...args);
        expect({ args, ...actual }).toMatchObject({
          args,
          isBlocked: expected.isBlocked,
          timeToBlockExpire: expected.isBlocked ? expected.timeToBlockExpire : 0,
          // A refusal of a shared store is repeated for up to a second, with the count that it had.
          ...(!(where && expected.isBlocked) && { totalHits: expected.totalHits }),
        });
        expect(actual.timeToExpire).toBeGreaterThan(0);
        expect(actual.timeToExpire).toBeLessThanOrEqual(TTL / 1000);
        if (actual.isBlocked) refusals++;
      }
      expect(refusals).toBeGreaterThan(0);
    }
  });

  it('takes any limit, ttl and blockDuration', async () => {
    const storage = await storageAt(place());
    const expectedOf = oracle();
    const cases = [
      ...[0, -1, 2.5, 1e6, 1e12, Number.MAX_SAFE_INTEGER, Infinity].flatMap((limit) => [
        [DAY, limit, DAY],
        [DAY, limit, 0],
      ]),
      ...[0, -5, 1500.5, 3650 * DAY].map((ttl) => [ttl, 2, ttl]),
      ...[-1, 0.5, 3650 * DAY].map((blockMs) => [TTL, 2, blockMs]),
    ];
    for (const [ttl, limit, blockMs] of cases) {
      const args = [`${[ttl, limit, blockMs]}`, ttl, limit, blockMs, 'default'] as const;
      for (let call = 0; call < 4; call++) {
        const { isBlocked, totalHits, timeToBlockExpire } = await expectedOf(...args);
        const expected = { args, isBlocked, totalHits, ...(isBlocked && { timeToBlockExpire }) };
        expect({ args, ...(await storage.increment(...args)) }).toMatchObject(expected);
      }
    }
    expect(await statusesOf(storage, 2, Infinity, 1, Infinity)).toEqual([200, 429]);
    clock.advance(10_000 * DAY);
    expect(await statusesOf(storage, 1, Infinity, 1, Infinity)).toEqual([429]);
    expect(logs).toEqual([]);
  });
}

it.each([NaN, undefined, 'ten'])(
  'a limit of %p admits everyone, as in throttler, with one warning',
  async (limit) => {
    for (const blockMs of [TTL, 0])
      expect(await statusesOf({ increment: oracle() }, 2, TTL, limit, blockMs, 'short')).toEqual([200, 200]);
    const storage = storageWith();
    for (const blockMs of [TTL, 0])
      expect(await statusesOf(storage, 2, TTL, limit, blockMs, 'short')).toEqual([200, 200]);
    expect(logs).toEqual([expect.stringContaining(`"short" refuses nobody, because its limit is ${limit}.`)]);
  },
);

describe('memory', () => matchesThrottler(() => undefined, 1000));

describe('sql.js', () => matchesThrottler(() => ({ target: 'sqljs', url: '', store: {} }), 100));

describeSharedEngines((place, target) => {
  matchesThrottler(place, 60);
  // Prisma's clients cannot race for one SQLite file within one process: one blocks the thread while it waits
  // for the lock, so the one that holds the lock cannot commit.
  if (target === 'prismaSqlite') return;

  it('restores the budget exactly once when three nodes race past the end of a short block', async () => {
    const where = place();
    const nodes = [await storageAt(where), await storageAt(where), await storageAt(where)];
    for (const node of nodes) await node.increment('opens the store', DAY, 1);
    for (let round = 0; round < 3; round++) {
      const calls = Array.from({ length: 30 }, (_, i) => nodes[i % 3].increment('key', DAY, 7, 100));
      const admitted = (await Promise.all(calls)).filter(({ isBlocked }) => !isBlocked);
      expect(logs).toEqual([]);
      expect(admitted.map(({ totalHits }) => totalHits).sort()).toEqual([1, 2, 3, 4, 5, 6, 7]);
      clock.advance(100);
    }
  });
});

describe('terms that change', () => {
  it('keeps the hits when the limit or the ttl is computed anew', async () => {
    const storage = storageWith();
    const expectedOf = oracle();
    const midnightMs = clock.now() + DAY;
    for (const limit of [2, 5, 1e6, 4, 4, 9]) {
      clock.advance(3_600_000);
      const args = ['key', midnightMs - clock.now(), limit, 1000, 'daily'] as const;
      const { isBlocked, totalHits } = await expectedOf(...args);
      expect(await storage.increment(...args)).toMatchObject({ isBlocked, totalHits });
    }
  });

  it('counts each throttler apart, under one key', async () => {
    const storage = storageWith();
    expect(await statusesOf(storage, 2, TTL, 1, 0, 'short')).toEqual([200, 429]);
    expect(await statusesOf(storage, 2, TTL, 1, 0, 'long')).toEqual([200, 429]);
  });

  it('makes a log coarse only where the store finds it too long', async () => {
    const { storage, commands } = fakeStore();
    const throttler = storageWith({ storage: { ...storage, longestQuickLog: 5000 } });
    await throttler.increment('a', 60_000, 5000);
    await throttler.increment('b', 5000, 1e6);
    await throttler.increment('c', 60_000, 5001);
    expect(commands.map(({ charges }) => charges[0].resolutionMs)).toEqual([undefined, undefined, 60]);
  });
});

describe('an outage', () => {
  it('goes on from the last counts and blocks, and tells the store before the app closes', async () => {
    const { storage, link } = fakeStore();
    const node = storageWith({ storage });
    expect(await statusesOf(node, 3, DAY, 2, 5000)).toEqual([200, 200, 429]);
    link.before = fail;
    clock.advance(2000);
    expect(await node.increment('key', DAY, 2, 5000)).toMatchObject({
      isBlocked: true,
      timeToBlockExpire: 3,
    });
    clock.advance(3000);
    expect(await statusesOf(node, 1, DAY, 2, 5000)).toEqual([200]);
    expect(logs).toEqual([expect.stringContaining('The store is down')]);

    link.before = () => {};
    await eventually(() => expect(logs).toContain('The store is back.'));
    await node.onModuleDestroy();
    expect(await statusesOf(storageWith({ storage }), 2, DAY, 2, 5000)).toEqual([200, 429]);
  });

  it("admits all under 'allow', and answers 503 under 'deny'", async () => {
    const storage = { execute: fail };
    expect(await statusesOf(storageWith({ storage, onStoreError: 'allow' }), 2, TTL, 1)).toEqual([200, 200]);
    const denied = storageWith({ storage, onStoreError: 'deny' }).increment('key', TTL, 1);
    await expect(denied).rejects.toMatchObject({ status: 503 });
  });

  it('answers the first request within storeTimeoutMs, though the store never opens', async () => {
    jest.useFakeTimers();
    const { storage, commands } = fakeStore();
    const node = storageWith({ storage: { ...storage, open: hang }, storeTimeoutMs: 200 });
    const answered = jest.fn();
    void node.increment('key', TTL, 1).then(answered);
    await pass(220);
    expect(answered).toHaveBeenCalledWith(expect.objectContaining({ isBlocked: false }));
    expect(commands).toEqual([]);
    await pass(20_000);
    expect(logs.at(-1)).toBe('The store is back.');
  });
});

describe('its life', () => {
  it("opens once, on first use and outside that request's context, and again after it has closed", async () => {
    const request = new AsyncLocalStorage();
    const calls: unknown[] = [];
    const open = async () => void calls.push(['open', request.getStore()]);
    const close = async () => void calls.push('close');
    const node = storageWith({ storage: { ...fakeStore().storage, open, close } });
    expect(calls).toEqual([]);
    await request.run('request', () => Promise.all([1, 2].map(() => node.increment('key', TTL, 9))));
    await node.onApplicationShutdown();
    expect(await node.increment('key', TTL, 9)).toMatchObject({ totalHits: 3 });
    expect(calls).toEqual([['open', undefined], 'close', ['open', undefined]]);
  });

  it('fails each request with the mistake that opening found', async () => {
    const open = () => Promise.reject(new RateLimitConfigError('The table is missing.'));
    const node = storageWith({ storage: { open, execute: open } });
    for (const key of ['a', 'b'])
      await expect(node.increment(key, TTL, 1)).rejects.toThrow('table is missing');
  });

  it('neither stores nor logs a key', async () => {
    const { store, dataSource, close } = await connect('sqljs');
    closers.unshift(close);
    const node = storageWith({ storage: store, logRefusals: true, storeTimeoutMs: 30_000 });
    for (let call = 0; call < 2; call++) await node.increment('sk_secret', TTL, 1);
    const rows = await dataSource.query('SELECT * FROM rate_limits');
    expect(rows).toHaveLength(1);
    expect(logs).toEqual([expect.stringMatching(/^Refused key:\w+ .* "default" allows 1 in 4 s/)]);
    expect(JSON.stringify([rows, logs])).not.toContain('secret');
  });

  it.each([
    ['redis://:secret@localhost', /new RedisStore\(client\)/],
    [fakeStore().storage, /Use \{ storage: /],
    [{ on() {}, password: 'secret' }, /new RedisStore\(client\)/],
    [{ storage: 'database' }, /new TypeOrmStore\(dataSource\)/],
    [{ ttl: 60_000 }, /Unknown option ttl .* ThrottlerModule/],
    [{ maxRequests: 5 }, /Unknown option maxRequests/],
    [{ onStoreError: 'open' }, /'local', 'allow', 'deny'/],
  ])('names the fix for the options %j', (options: any, fix) => {
    expect(() => new RateLimitThrottlerStorage(options)).toThrow(fix);
    expect(() => new RateLimitThrottlerStorage(options)).not.toThrow('secret');
  });
});
