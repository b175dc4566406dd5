import type { RateLimitStore } from 'nestjs-rate-limits/limiter';
import { RateLimitConfigError, UnreadableBudgetError } from '../../src/core/errors.js';
import { createLimit, DEFAULT_POLICY } from '../../src/core/policy.js';
import type { StoreCommand } from '../../src/core/store.js';
import { createCharge } from '../../src/limiter/charges/charge.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { limiterOn } from '../support/limiter.js';

const TIMEOUT_MS = 1000;
const LIMIT = createLimit('test', { ...DEFAULT_POLICY, strategy: 'slidingWindow' }, 'named', 'a test');

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

const pass = (ms: number) => jest.advanceTimersByTimeAsync(ms);
const hang = () => new Promise<never>(() => {});
const fail = () => Promise.reject(new Error('refused'));
const delay = (ms: number) => () => new Promise((resolve) => setTimeout(resolve, ms));

/** A limiter on a store that runs `link.before` ahead of each command. */
function setUp(hooks: Partial<RateLimitStore> = {}) {
  const memory = new MemoryStore(1000);
  const commands: StoreCommand[] = [];
  const link: { before(command: StoreCommand): unknown } = { before() {} };
  const execute = async (command: StoreCommand) => {
    commands.push(command);
    await link.before(command);
    return memory.execute(command);
  };
  const store = { execute, ...hooks };
  const limiter = limiterOn(store, { maxKeys: 1000, storeTimeoutMs: TIMEOUT_MS });
  const events: string[] = [];
  for (const type of ['storeDown', 'storeUp'] as const) limiter.events.on(type, () => events.push(type));
  limiter.events.on('warning', (message) => events.push(message));
  const check = async (client = 'a', maximum = 100) => {
    const startMs = performance.now();
    const { allowed, degraded } = await limiter.ledger.consume([createCharge(LIMIT, client, maximum, 1)]);
    return { allowed, degraded, tookMs: performance.now() - startMs };
  };
  return { limiter, link, commands, events, check };
}

it.each([
  ['fails', fail],
  ['hangs', hang],
])('decides each check when the store %s and the logger throws', async (_, trouble) => {
  const { limiter, link, check } = setUp();
  limiter.events.on('storeDown', () => {
    throw new Error('the log is full');
  });
  link.before = trouble;

  for (let i = 0; i < 2; i++) {
    const answer = check();
    await pass(TIMEOUT_MS);
    expect(await answer).toMatchObject({ allowed: true, degraded: true });
  }
});

describe('the deadline', () => {
  it.each([0, 1, 25, 49])('falls just inside the timeout of a check made at %d ms', async (startMs) => {
    const { link, commands, check } = setUp();
    link.before = hang;
    await pass(startMs);
    const answer = check();
    await pass(0.95 * TIMEOUT_MS);
    expect(commands[0].abandoned).toBe(false);
    await pass(0.05 * TIMEOUT_MS);
    expect(commands[0].abandoned).toBe(true);
    expect(await answer).toMatchObject({ allowed: true, degraded: true });
  });

  it("includes the wait for another request's renewal of a refusal", async () => {
    const { limiter, link, check } = setUp();
    await check('a', 1);
    await check('a', 1);
    await pass(60_000);
    link.before = delay(0.8 * TIMEOUT_MS);
    const answers = Promise.all([check('a', 1), check('a', 1)]);
    link.before = hang;
    await pass(3 * TIMEOUT_MS);
    expect(await answers).toMatchObject([{ degraded: false }, { degraded: true, tookMs: TIMEOUT_MS }]);
    expect(limiter.ledger.outage).toBeDefined();
  });
});

describe('the breaker', () => {
  it('stops asking after three failures in a row, and probes one at a time until the store is back', async () => {
    const { link, commands, events, check } = setUp();
    link.before = fail;
    for (let i = 0; i < 10; i++) expect(await check()).toMatchObject({ degraded: true });
    expect(commands).toHaveLength(3);

    link.before = hang;
    await pass(TIMEOUT_MS);
    expect(commands).toHaveLength(4);
    expect(events).toEqual(['storeDown']);

    link.before = () => {};
    await pass(TIMEOUT_MS);
    expect(events).toEqual(['storeDown', 'storeUp']);
    expect(await check()).toMatchObject({ degraded: false });
    const asked = commands.length;
    await pass(10 * TIMEOUT_MS);
    expect(commands).toHaveLength(asked);
  });

  it('goes on using a store that half works, and does not report each relapse', async () => {
    const { link, events, check } = setUp();
    link.before = ({ charges }) => charges[0].client === 'lost' && fail();
    for (let i = 0; i < 60; i++) {
      expect([await check('lost'), await check()]).toMatchObject([{ degraded: true }, { degraded: false }]);
      await pass(500);
    }
    expect(events).toEqual(['storeDown', 'storeUp', 'storeDown']);
    await pass(4000);
    expect(events.slice(3)).toEqual(['storeUp']);
  });

  it('takes an unreadable budget for no outage', async () => {
    const { limiter, link, commands, check } = setUp();
    link.before = () => Promise.reject(new UnreadableBudgetError('corrupt'));
    for (let i = 0; i < 5; i++) expect(await check()).toMatchObject({ degraded: true });
    expect(commands).toHaveLength(5);
    expect(limiter.ledger.outage).toBeUndefined();
  });

  it('survives a store that throws instead of rejecting', async () => {
    const broken = () => {
      throw new Error('broken');
    };
    const { limiter, events, check } = setUp({ open: broken, execute: broken, close: broken });
    await limiter.open();
    expect(await check()).toMatchObject({ allowed: true, degraded: true });
    await limiter.close();
    expect(events).toEqual(['storeDown', 'The store did not close cleanly: broken']);
  });

  it('gives start-up three seconds, and then calls it an outage', async () => {
    const { limiter, events } = setUp({ open: hang });
    const opened = limiter.open();
    await pass(2900);
    expect(events).toEqual([]);
    await pass(100);
    await opened;
    expect(events).toEqual(['storeDown']);
  });

  it('lets bad configuration fail start-up', async () => {
    const error = new RateLimitConfigError('no table');
    await expect(setUp({ open: () => Promise.reject(error) }).limiter.open()).rejects.toBe(error);
  });

  it('closes in bounded time on a store that hangs, and leaves no timer', async () => {
    const { limiter, link, events, check } = setUp({ close: hang });
    link.before = hang;
    const answer = check();
    const closed = limiter.close();
    await pass(2 * TIMEOUT_MS);
    await closed;
    expect([await answer, await check()]).toMatchObject([{ degraded: true }, { degraded: true, tookMs: 0 }]);
    expect(events).toEqual(['storeDown', expect.stringMatching(/did not close cleanly/)]);
    const sweeperOfTheFakeStore = 1;
    expect(jest.getTimerCount()).toBe(sweeperOfTheFakeStore);
  });
});
