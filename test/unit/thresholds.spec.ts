import { ManualClock } from 'nestjs-rate-limits/testing';
import { budgetDigest, clientDigest } from '../../src/core/digest.js';
import { Admission } from '../../src/limiter/requests/admission.js';
import { attachAdmission } from '../../src/limiter/requests/request-admissions.js';
import { RateLimiter } from '../../src/limiter/rate-limiter.js';
import { fail, fakeStore, limiterOn, pass } from '../support/limiter.js';

const ME = { ip: '203.0.113.1' };
const DAY_MS = 86_400_000;

beforeEach(() => jest.useFakeTimers());

type Where = 'memory' | 'one node' | 'two nodes' | 'a basic store';

/** `here` and `there` are the same limiter, except on two nodes. `fired` has the shares that either has emitted. */
async function start(where: Where, policy: object) {
  const store = fakeStore({ isBasic: where === 'a basic store' });
  const clock = new ManualClock(Date.parse('2027-02-10T00:00Z'));
  const fired: number[] = [];
  const warnings: string[] = [];

  async function startNode() {
    const options = { maxRequests: 10, thresholds: [0.8], clock: clock.now, ...policy };
    const engine = limiterOn(where === 'memory' ? 'memory' : store.storage, options);
    await engine.open();
    engine.events.on('threshold', (_charge, share) => fired.push(share));
    engine.events.on('warning', (message) => warnings.push(message));
    const limiter = new RateLimiter(engine);
    const spend = (cost: number, fields = {}) =>
      limiter.consume({ req: { ...ME, ...fields } }, undefined, { cost });

    /** Starts a request, and returns the function that ends it. */
    async function request(cost = 1) {
      const req = { ...ME };
      const limits = engine.policies.resolve([{ policy: 'default', cost }], 'a test', 'Route', 'route');
      const admission = new Admission(engine, req, ME.ip, 'Route');
      attachAdmission(req, admission);
      admission.enter('Route', limits, req);
      await admission.check(limits, undefined);
      return async (ending: 'succeeded' | 'failed' | number = 'succeeded') => {
        if (typeof ending === 'number') await limiter.settle({ req }, ending);
        admission.end({ type: ending === 'failed' ? 'failed' : 'succeeded' });
        await limiter.flush();
      };
    }
    return { engine, limiter, spend, request };
  }
  const here = await startNode();
  return { ...store, clock, fired, warnings, here, there: where === 'two nodes' ? await startNode() : here };
}

describe.each<Where>(['memory', 'one node', 'two nodes', 'a basic store'])('on %s', (where) => {
  describe.each(['fixedWindow', 'slidingWindow', 'tokenBucket'])('a threshold of a %s', (strategy) => {
    it('ignores estimates that are settled lower, and fires once what stands reaches it', async () => {
      const { here, there, fired } = await start(where, { strategy, maxRequests: 1000 });
      for (const node of [here, there, here, there, here]) await (await node.request(900))(10);
      expect(fired).toEqual([]);
      const end = await here.request(900);
      expect(fired).toEqual([]);
      await end(750);
      expect(fired).toEqual([0.8]);
    });

    it.each([
      [10, []],
      [790, [0.8]],
    ])("leaves out another request's estimate until that is settled at %d", async (cost, expected) => {
      const { here, fired } = await start(where, { strategy, maxRequests: 1000 });
      const endEstimate = await here.request(790);
      await (
        await here.request(10)
      )();
      expect(fired).toEqual([]);
      await endEstimate(cost);
      expect(fired).toEqual(expected);
    });

    it.each(['before', 'after'])('fires once if the 8th call is undone %s the 9th ends', async (order) => {
      const { here, there, fired } = await start(where, { strategy, count: 'successes' });
      await here.spend(7);
      const [end8th, end9th] = [await here.request(), await there.request()];
      if (order === 'before') await end8th('failed');
      await end9th();
      await end8th('failed');
      expect(fired).toEqual([0.8]);
    });

    it('does not fire for a call that is undone', async () => {
      const { here, fired } = await start(where, { strategy, count: async () => false });
      await (
        await here.request(9)
      )();
      expect(fired).toEqual([]);
    });

    it('of 1 fires at the first refusal for want of budget, and not again when the budget is full', async () => {
      const { here, there, fired } = await start(where, { strategy, maxRequests: 1000, thresholds: [1] });
      await here.spend(900);
      await here.spend(1001);
      expect(fired).toEqual([]);
      await Promise.all([here.spend(450), there.spend(450), there.spend(451)]);
      expect(fired).toEqual([1]);
      await there.spend(100);
      expect(fired).toEqual([1]);
    });

    it('of 1 does not fire for a block, or for a refusal by another limit', async () => {
      const { here, fired } = await start(where, { strategy, thresholds: [1] });
      await here.limiter.consume(ME, ['default', { name: 'closed', maxRequests: 0 }]);
      await here.limiter.block(ME, 5);
      await here.spend(1);
      expect(fired).toEqual([]);
    });
  });

  it('in a fixed window it fires once, until a reset, a new maximum or the next window', async () => {
    const { here, there, fired, clock, warnings } = await start(where, {
      maxRequests: (req) => req.plan ?? 10,
    });
    const crossing = await here.spend(8);
    await there.spend(1);
    await here.limiter.refund(crossing);
    await Promise.all([here.spend(7), there.spend(1), here.spend(1)]);
    expect(fired).toHaveLength(1);

    await here.limiter.reset(ME);
    await there.spend(8);
    expect(fired).toHaveLength(2);

    await here.spend(7, { plan: 20 });
    expect(fired).toHaveLength(2);
    for (const node of [there, here]) await node.spend(1, { plan: 20 });
    expect(fired).toHaveLength(3);

    clock.advance(60_000);
    await there.spend(8);
    expect([fired.length, warnings]).toEqual([4, []]);
  });

  it.each([100, Infinity])('fires once more when its maximum comes back from %d', async (plan) => {
    if (where === 'a basic store' && plan === Infinity) plan = 1000;
    const { here, there, fired } = await start(where, { maxRequests: (req) => req.plan ?? 20 });
    const spendOnBoth = (fields = {}) => Promise.all([here.spend(1, fields), there.spend(1, fields)]);
    await here.spend(14);
    await spendOnBoth();
    await spendOnBoth({ plan });
    expect(fired).toEqual([0.8]);
    await spendOnBoth();
    await spendOnBoth();
    expect(fired).toEqual([0.8, 0.8]);
  });

  it('does not fire on every request while two maxima take turns', async () => {
    const { here, fired } = await start(where, { maxRequests: (req) => req.plan });
    await here.spend(80, { plan: 100 });
    for (let turn = 0; turn < 10; turn++) for (const plan of [1000, 100]) await here.spend(1, { plan });
    expect(fired).toHaveLength(4);
  });

  it('a lowered maximum fires what the client is already past', async () => {
    const { here, fired } = await start(where, { maxRequests: (req) => req.plan, thresholds: [0.8, 1] });
    await here.spend(9, { plan: 100 });
    await here.spend(2, { plan: 10 });
    expect(fired).toEqual([0.8, 1]);
  });
});

it('a sliding window fires each time that usage rises through the threshold, and not while it stays above', async () => {
  const { here, fired, clock } = await start('one node', { strategy: 'slidingWindow' });
  clock.advance(50_000);
  await here.spend(8);
  clock.advance(20_000);
  await here.spend(1);
  expect(fired).toHaveLength(1);
  clock.advance(45_000);
  await here.spend(7);
  expect(fired).toHaveLength(2);
});

it('a concurrency limit fires while its places are held', async () => {
  const { here, fired } = await start('one node', {
    strategy: 'concurrency',
    maxRequests: 2,
    thresholds: [1],
  });
  for (let i = 0; i < 3; i++) await here.request();
  expect(fired).toEqual([1]);
});

it('goes by real use under prefetch', async () => {
  const { here, fired } = await start('one node', { maxRequests: 1000, prefetch: 100, thresholds: [0.5] });
  for (let i = 0; i < 499; i++) await here.spend(1);
  expect(fired).toEqual([]);
  await here.spend(1);
  expect(fired).toEqual([0.5]);
});

it('costs no store call below a threshold, or once it has fired', async () => {
  const { here, there, commands, fired } = await start('two nodes', {
    maxRequests: 100,
    thresholds: [0.5, 1],
  });
  const callsFor = async (node: typeof here, count: number, cost = 1) => {
    commands.length = 0;
    for (let i = 0; i < count; i++) await (await node.request(cost))();
    return commands.length;
  };
  expect(await callsFor(here, 49)).toBe(49);
  expect(await callsFor(here, 1)).toBe(1 + 3);
  expect(await callsFor(there, 1)).toBe(1 + 2);
  expect((await callsFor(here, 20)) + (await callsFor(there, 20))).toBe(40);
  expect(await callsFor(here, 1, 50)).toBe(1 + 2);
  expect(await callsFor(here, 1, 51)).toBe(1);
  expect(fired).toEqual([0.5, 1]);
  expect([here.engine.thresholds['watches'].size, there.engine.thresholds['watches'].size]).toEqual([0, 0]);
});

it("is armed again by the dashboard's reset of a key that its node has never seen", async () => {
  const { here, there, fired, storage } = await start('two nodes', {});
  const [charge] = ((await here.limiter.consume('ada', undefined, { cost: 8 })) as any).charges;
  const digests = { client: clientDigest(charge), budget: budgetDigest(charge) };
  await there.engine.ledger.adjust('reset', [{ ...charge, client: 'a stand-in', digests }]);
  // A real store finds the budget by its digest. This one needs the key.
  await storage.execute({ kind: 'reset', charges: [charge], nowMs: undefined, abandoned: false });
  await there.limiter.flush();
  await here.limiter.consume('ada', undefined, { cost: 8 });
  expect(fired).toEqual([0.8, 0.8]);
});

it.each([
  ['before', 3],
  ['after', 3],
  ['before', 20],
  ['after', 20],
])('fires once in each quota, if it first does %s the anchor moves by %d days', async (order, days) => {
  const policy = { period: 'month', maxRequests: 1000, thresholds: [0.1], anchor: (req) => req.since };
  const { here, there, fired, clock } = await start('two nodes', policy);
  const since = clock.now();
  await here.spend(order === 'before' ? 100 : 1, { since });
  let [quotas, lastUsed] = [1, 0];
  for (let day = 1; day < 100; day++) {
    clock.advance(DAY_MS);
    const node = day % 2 ? here : there;
    // Each check is judged by the store, and not by what its node remembers.
    node.engine.thresholds['fired']['byBudget'].clear();
    const moved = { since: since + days * DAY_MS };
    const { used } = await node.spend(1, moved);
    if (used < lastUsed) quotas++;
    lastUsed = used < 100 ? (await node.spend(100, moved)).used : used;
    expect([day, fired.length]).toEqual([day, quotas]);
  }
  expect(quotas).toBeGreaterThan(2);
});

describe('in an outage', () => {
  it('a request that ends after the store has gone fires when it is back', async () => {
    const { here, fired, link } = await start('one node', {});
    const end = await here.request(8);
    link.before = fail;
    await end();
    await pass(3000);
    expect(fired).toEqual([]);
    link.before = () => {};
    await pass(10_000);
    expect(fired).toEqual([0.8]);
  });

  it.each([{}, { period: 'month', anchor: () => '2027-01-17' }])(
    'two nodes fire once between them, by what they settled: %j',
    async (window) => {
      const { here, there, fired, link } = await start('two nodes', {
        ...window,
        maxRequests: 100,
        thresholds: [0.5, 0.8],
      });
      link.before = fail;
      for (const node of [here, there]) {
        await node.limiter.peek({ req: ME });
        await (
          await node.request(90)
        )(30);
      }
      link.before = () => {};
      await pass(10_000);
      expect(fired).toEqual([0.5]);
      for (const node of [here, there]) await node.spend(1);
      expect(fired).toEqual([0.5]);
    },
  );

  it('a claim that could not be sent does not use up the marker', async () => {
    const { here, fired, link } = await start('one node', {});
    link.before = (command) => command?.kind === 'consume' && command.charges[0].limit === 1 && fail();
    await here.spend(8);
    expect(fired).toEqual([]);
    link.before = () => {};
    await pass(10_000);
    await here.spend(1);
    expect(fired).toEqual([0.8]);
  });

  it('a long key is named in full, at the latest by its next request', async () => {
    const { here, link } = await start('one node', {});
    const [key, keys] = ['k'.repeat(100), [] as unknown[]];
    here.limiter.on('threshold', (event) => keys.push(event.key));
    link.before = fail;
    await here.limiter.consume(key, undefined, { cost: 8 });
    link.before = () => {};
    await pass(10_000);
    await here.limiter.consume(key);
    expect(keys).toEqual([key]);
  });
});
