import { Admission, RequestEndedError } from '../../src/limiter/requests/admission.js';
import { RateLimiter } from '../../src/limiter/rate-limiter.js';
import { associateAdmission, attachAdmission } from '../../src/limiter/requests/request-admissions.js';
import { needsEnding, stageOf } from '../../src/limiter/requests/stages.js';
import { byHeader, byIp } from 'nestjs-rate-limits/limiter';
import { ManualClock } from '../../src/testing/manual-clock.js';
import { fail, fakeStore, limiterOn, pass } from '../support/limiter.js';

const ME = { ip: '203.0.113.1' };

beforeEach(() => jest.useFakeTimers());

function start(policies: object, options: object = {}) {
  const store = fakeStore();
  const clock = new ManualClock();
  const engine = limiterOn(store.storage, { policies, clock: clock.now, ...options } as never);
  const limiter = new RateLimiter(engine);
  const events: string[] = [];
  for (const type of ['allowed', 'refused', 'shadowRefused', 'threshold', 'fault'] as const)
    engine.events.on(type, (about) =>
      events.push(`${type} ${about.limits?.map(({ policy }) => policy) ?? ''}`.trim()),
    );
  const limitsOf = (names: string[]) => names.map((name) => engine.policies.get(name, 'a test'));

  /** Takes a request through stages, each a list of policies, as far as it gets. */
  async function request(stages: string[][], req: object = { ...ME }, edge?: Admission) {
    const admission = new Admission(engine, req, ME.ip, 'Route');
    if (edge) admission.continueFrom(edge);
    admission.enter('Route', limitsOf(stages.flat()), req);
    for (const stage of stages)
      if ((await admission.check(limitsOf(stage), undefined))?.allowed === false) break;
    return admission;
  }
  async function edgeOf(names: string[]) {
    const edge = new Admission(engine, { ...ME }, ME.ip, 'the edge');
    await edge.check(limitsOf(names), undefined);
    return edge;
  }
  const used = async (name: string) => (await limiter.flush(), (await limiter.peek(ME, name)).used);
  return { ...store, clock, limiter, events, limitsOf, request, edgeOf, used };
}

describe('a request', () => {
  it('has one outcome, and a refusal at a late stage refunds the earlier ones', async () => {
    const { request, events, used } = start({ ip: { thresholds: [0.05] }, user: { maxRequests: 2 } });
    for (let i = 0; i < 5; i++) {
      const admission = await request([['ip'], ['user']]);
      admission.admit();
      admission.end({ type: 'succeeded' });
    }
    expect(events).toEqual([...Array(2).fill('allowed ip,user'), ...Array(3).fill('refused user')]);
    expect(await used('ip')).toBe(2);
  });

  it('is told the refusal of a late stage, and pays once for a budget that two stages name', async () => {
    const { request, limitsOf, used } = start({ ip: {}, closed: { maxRequests: 0 } });
    const admission = await request([['ip'], ['ip']]);
    expect(await used('ip')).toBe(1);
    expect(await admission.check(limitsOf(['closed']), undefined)).toMatchObject({ allowed: false });
  });

  it('that a guard turns away was allowed, and one with no limit is not counted', async () => {
    const { request, events } = start({
      ip: {},
      trial: { maxRequests: 0, shadow: true },
      off: { skip: () => true },
    });
    for (const stage of [['ip'], ['ip', 'trial'], ['off']])
      (await request([stage])).end({ type: 'turnedAway' });
    expect(events).toEqual(['allowed ip', 'shadowRefused ip,trial']);
  });

  it('keeps its charge at the edge when it is refused later, and pays one budget once', async () => {
    const { request, edgeOf, events, used } = start({ flood: {}, closed: { maxRequests: 0 } });
    for (const stage of [['closed'], ['flood']]) {
      const edge = await edgeOf(['flood']);
      (await request([stage], undefined, edge)).admit();
      edge.end({ type: 'succeeded' });
    }
    expect(events).toEqual(['refused closed', 'allowed flood']);
    expect(await used('flood')).toBe(2);
  });

  it.each<[object, object, number]>([
    [{ count: 'failures' }, { type: 'succeeded' }, 1],
    [{ count: 'failures' }, { type: 'failed' }, 2],
    [{ count: 'failures' }, { type: 'turnedAway', status: 302 }, 2],
    [{ count: 'failures' }, { type: 'aborted' }, 2],
    [{ count: 'successes' }, { type: 'succeeded' }, 2],
    [{ count: 'successes' }, { type: 'failed' }, 1],
    [{ count: 'successes' }, { type: 'turnedAway' }, 2],
    [{ count: 'successes' }, { type: 'turnedAway', status: 400 }, 1],
    [{ count: 'successes' }, { type: 'turnedAway', status: 302 }, 2],
    [{ count: 'successes' }, { type: 'aborted' }, 2],
    [{ count: ({ status }) => status < 500 }, { type: 'failed', status: 500 }, 1],
    [{ count: async ({ error }, req) => error === req.ip }, { type: 'failed', error: ME.ip }, 2],
    [{ count: () => false }, { type: 'aborted' }, 2],
    [{ resetOnSuccess: true }, { type: 'succeeded' }, 0],
    [{ resetOnSuccess: true }, { type: 'failed' }, 2],
    [{ strategy: 'concurrency' }, { type: 'aborted' }, 1],
    [{}, { type: 'failed' }, 2],
  ])('under %p that ends as %p leaves %d of 2 spent', async (policy, ending, spent) => {
    const { request, used } = start({ policy, other: {} });
    await request([['policy']]);
    const admission = await request([['policy', 'other']]);
    admission.end(ending as never);
    admission.end({ type: 'succeeded' });
    expect([await used('policy'), await used('other')]).toEqual([spent, 1]);
  });

  it('stays spent if count throws', async () => {
    const { request, used, events } = start({ policy: { count: (outcome) => outcome.no.such } });
    (await request([['policy']])).end({ type: 'succeeded' });
    expect(await used('policy')).toBe(1);
    expect(events).toEqual(['allowed policy', 'fault']);
  });

  it('that succeeds in an outage clears what this process counts, and tells the store nothing', async () => {
    const { request, used, link } = start({ login: { resetOnSuccess: true } });
    await request([['login']]);
    link.before = fail;
    await request([['login']]);
    (await request([['login']])).end({ type: 'succeeded' });
    expect(await used('login')).toBe(0);
    link.before = () => {};
    await pass(5000);
    expect(await used('login')).toBe(1);
  });

  it('that ends while it waits leaves the queue, and one that ends in a check keeps no place', async () => {
    const { request, limitsOf, used } = start({
      turn: { maxRequests: 1, maxWaitMs: 60_000 },
      place: { strategy: 'concurrency' },
    });
    await request([['turn']]);
    const [waiting, asking] = [await request([]), await request([])];
    const checks = [
      waiting.check(limitsOf(['turn']), undefined),
      asking.check(limitsOf(['place']), undefined),
    ];
    for (const admission of [waiting, asking]) admission.end({ type: 'aborted' });
    expect(await Promise.allSettled(checks)).toMatchObject([
      { reason: expect.any(RequestEndedError) },
      { value: {} },
    ]);
    await expect(waiting.check(limitsOf(['turn']), undefined)).rejects.toThrow(RequestEndedError);
    expect([await used('turn'), await used('place')]).toEqual([1, 0]);
  });
});

describe('a flood that a late stage refuses', () => {
  async function flooded(ip: object = {}) {
    const started = start({ ip, closed: { maxRequests: 0 }, open: {} });
    for (let i = 0; i < 100; i++) await started.request([['ip'], ['closed']]);
    return started;
  }

  it('costs the store a few calls, and is refunded a moment later', async () => {
    const { commands } = await flooded();
    expect(commands.map(({ kind }) => kind)).toEqual(['consume', 'consume', 'refund', 'consume']);
    await pass(250);
    expect(commands.slice(4).map(({ kind }) => kind)).toEqual(['refund']);
  });

  it('is refunded before anything else reads or changes the budget', async () => {
    const { limiter, request } = await flooded();
    expect((await limiter.peek(ME, 'ip')).used).toBe(0);
    await request([['ip'], ['closed']]);
    expect((await limiter.consume(ME, 'ip', { cost: 2 })).used).toBe(2);
    await request([['ip'], ['closed']]);
    await limiter.block(ME, 5, 'ip');
    expect(await limiter.consume(ME, 'ip')).toMatchObject({ allowed: false, used: 2 });
  });

  it.each([
    [0, 60, 1],
    [249, 60, 1],
    [250, 60, 3],
    [100, 0.1, 3],
  ])(
    'pays for a request that is admitted %d ms later, in a window of %d s, only while it is fresh',
    async (ms, windowSeconds, calls) => {
      const { request, commands, clock, used } = await flooded({ windowSeconds });
      commands.length = 0;
      clock.advance(ms);
      await request([['ip'], ['open']]);
      expect(commands).toHaveLength(calls);
      await pass(1000);
      expect(await used('ip')).toBe(1);
    },
  );

  it('pays for no request at a higher cost, or above its maximum', async () => {
    for (const req of [{ cost: 2 }, { maximum: 0 }]) {
      const { request, commands } = await flooded({
        cost: (req) => req.cost ?? 1,
        maxRequests: (req) => req.maximum ?? 60,
      });
      commands.length = 0;
      await request([['ip']], { ...ME, ...req });
      expect(commands.map(({ kind }) => kind)).toEqual(['refund', 'consume']);
    }
  });

  it('holds no place meanwhile', async () => {
    const { commands } = await flooded({ strategy: 'concurrency' });
    expect(commands.filter(({ kind }) => kind === 'refund')).toHaveLength(100);
  });
});

describe('settle({ req })', () => {
  it("replaces what the guard charged, after the end too, and the edge's only by name", async () => {
    const { limiter, request, edgeOf, used } = start({ flood: {}, tokens: { cost: 10 } });
    const req = { ...ME };
    const admission = await request([['tokens']], req, await edgeOf(['flood']));
    attachAdmission(req, admission);
    admission.end({ type: 'succeeded' });
    await limiter.settle({ req }, 25);
    await limiter.settle({ req }, { tokens: 1, flood: 3 });
    expect([await used('tokens'), await used('flood')]).toEqual([25, 3]);
  });

  it.each([0, 50])('gives a budget that two stages charged the true cost of %d once', async (cost) => {
    const { limiter, request, edgeOf, used } = start({ flood: { cost: (req) => req?.cost ?? 1 } });
    const req = { ...ME, cost: 10 };
    attachAdmission(req, await request([['flood']], req, await edgeOf(['flood'])));
    await limiter.settle({ req }, cost);
    expect(await used('flood')).toBe(cost);
  });

  it("takes a bare number for the edge's one limit, on a route that has none", async () => {
    const { limiter, edgeOf, used } = start({ flood: {} });
    const req = { ...ME };
    attachAdmission(req, await edgeOf(['flood']));
    associateAdmission('a message that is no object', await edgeOf([]));
    await limiter.settle({ req }, 4);
    expect(await used('flood')).toBe(4);
  });

  it('takes in turn the calls that share a req', async () => {
    const { limiter, request, used } = start({ tokens: { cost: 10 } });
    const req = { ...ME };
    for (let i = 0; i < 3; i++) associateAdmission(req, await request([['tokens']], req));
    for (const cost of [1, 2]) await limiter.settle({ req }, cost);
    expect(await used('tokens')).toBe(13);
  });

  it('does nothing for a request that was skipped or exempt, and rejects one that was never checked', async () => {
    const { limiter, request, used } = start({ tokens: { skip: () => true } }, { exempt: '10.0.0.1' });
    const req = { ...ME };
    attachAdmission(req, await request([['tokens']], req));
    await limiter.settle({ req }, 5);
    await limiter.settle({ req: { ip: '10.0.0.1' } }, 5);
    await expect(limiter.settle({ req: { ...ME } }, 5)).rejects.toThrow(/guard has not checked/);
    expect(await used('tokens')).toBe(0);
  });
});

it.each<[object, string, boolean]>([
  [{}, 'beforeGuards', false],
  [{ keyFunction: byIp, maxWaitMs: 1 }, 'beforeGuards', true],
  [{ keyFunction: byHeader('x-key'), count: () => true }, 'beforeGuards', true],
  [{ keyFunction: () => 1, resetOnSuccess: true }, 'amongGuards', true],
  [{ maxRequests: () => 1, strategy: 'concurrency' }, 'amongGuards', true],
  [{ cost: () => 1 }, 'amongGuards', false],
  [{ skip: () => 1 }, 'amongGuards', false],
  [{ period: 'day', anchor: () => 1 }, 'amongGuards', false],
  [{ period: 'day', timeZone: () => 'UTC' }, 'amongGuards', false],
  [{ skip: () => 1, beforeGuards: true }, 'beforeGuards', false],
  [{ afterGuards: true }, 'afterGuards', false],
])('%p is checked %s', (policy, stage, waitsForEnd) => {
  const [limit] = start({ policy }).limitsOf(['policy']);
  expect([stageOf(limit), needsEnding(limit)]).toEqual([stage, waitsForEnd]);
});
