import { CommandSkippedError, UnreadableBudgetError } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, pass, startLimiter } from '../support/limiter.js';

beforeEach(() => jest.useFakeTimers());

const delay = (ms: number) => () => new Promise((resolve) => setTimeout(resolve, ms));
const shed = () => Promise.reject(new CommandSkippedError('overload', 'too busy'));

async function start(options: object = {}, isBasic = false) {
  const store = fakeStore({ isBasic });
  const started = await startLimiter({ maxRequests: 5, storage: store.storage, ...options });
  /** How the budget stands for this process alone. */
  const known = (client: any = 'a', limits?: any) => (
    (store.link.before = shed),
    started.limiter.peek(client, limits)
  );
  return { ...store, ...started, known };
}

describe('what a process knows of a budget', () => {
  it('is not lowered by an answer that a later one overtook', async () => {
    const { limiter, link, known } = await start();
    link.after = delay(100);
    const slow = limiter.consume('a');
    await pass(0);
    link.after = () => {};
    await limiter.consume('a');
    await pass(100);
    await slow;
    expect((await known()).used).toBe(2);
  });

  it('falls once for a refund, and rises for a settlement that the store confirms', async () => {
    const { limiter, known } = await start();
    const [refunded, settled] = [await limiter.consume('a'), await limiter.consume('a')];
    await limiter.consume('a');
    await limiter.settle(settled, 3);
    await limiter.refund(refunded);
    expect((await known()).used).toBe(4);
  });

  it('takes no refusal for a block that the count explains', async () => {
    const { limiter, link } = await start();
    const decision = await limiter.consume('a', undefined, { cost: 5 });
    await limiter.consume('a');
    link.before = shed;
    await limiter.refund(decision);
    expect((await limiter.consume('a')).allowed).toBe(true);
  });

  it('starts no second block for an excess that has served one', async () => {
    const { limiter, clock, link } = await start({ blockSeconds: 5 });
    await limiter.consume('a', undefined, { cost: 5 });
    await limiter.consume('a');
    clock.advance(59_000);
    link.before = shed;
    expect((await limiter.consume('a')).retryAfterMs).toBe(1000);
  });

  it('keeps the end of a period whose anchor has changed', async () => {
    const { storage, limiter, clock, known } = await start({ period: 'month', anchor: Date.UTC(2030, 0, 5) });
    const before = await startLimiter({ storage, clock: clock.now, period: 'month' });
    await before.limiter.consume('a');
    await limiter.consume('a');
    // The stored period ends on 1 February, and the one from 5 January continues it.
    expect(await known()).toMatchObject({ used: 2, resetAtMs: Date.UTC(2030, 1, 5) });
  });

  it('refuses a slow check if any one of its budgets was used up meanwhile', async () => {
    const { limiter, link } = await start({ policies: { other: {} } });
    link.after = delay(20);
    const slow = limiter.consume('a', ['other', 'default']);
    await pass(0);
    link.before = shed;
    await limiter.consume('a', 'default', { cost: 5 });
    await pass(20);
    expect((await slow).allowed).toBe(false);
  });
});

describe('what is pending', () => {
  it('is dropped by a reset', async () => {
    const { limiter, link } = await start();
    link.before = shed;
    await limiter.consume('a');
    link.before = () => {};
    await limiter.reset('a');
    await limiter.consume('a');
    await pass(1000);
    expect((await limiter.peek('a')).used).toBe(1);
  });

  it('is written with the basic commands to a store that has no others', async () => {
    const { limiter, link, commands } = await start({}, true);
    link.before = shed;
    await limiter.consume('a');
    link.before = () => {};
    await pass(1000);
    expect(commands.map(({ kind }) => kind)).toEqual(['consume', 'consume']);
  });

  it("leaves out what has lapsed, however much of others' still counts", async () => {
    const { limiter, link, clock } = await start({ strategy: 'slidingWindow', maxRequests: 100 });
    const before = await limiter.consume('a', undefined, { cost: 0 });
    link.before = fail;
    await limiter.consume('a', undefined, { cost: 3 });
    await limiter.settle(before, 2);
    clock.advance(60_000);
    await limiter.consume('a');
    link.before = () => {};
    await pass(5000);
    expect(await limiter.peek('a')).toMatchObject({ used: 1, degraded: false });
  });
});

it('the log names an unreadable budget by its fingerprint, and calls no check shed in an outage', async () => {
  const { limiter, link, logs } = await start();
  link.before = () => Promise.reject(new UnreadableBudgetError('corrupt'));
  await limiter.consume('secret');
  link.before = fail;
  await limiter.consume('a');
  link.before = shed;
  await limiter.consume('b');
  expect(logs).toEqual([
    expect.stringMatching(/^Cannot read the budget "default" of key:\w{10}: corrupt/),
    expect.stringMatching(/^The store is down/),
  ]);
});
