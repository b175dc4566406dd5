// During a deploy, nodes of the release and of the working tree serve the same clients from one store.
import fc from 'fast-check';
import type { RateLimitDecision, RateLimitService } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';
import type { Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { describeBesideRelease, startNode, startPurgingRelease } from '../support/release-nodes.js';
import { openDataSource } from '../support/stores.js';

const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;
const policiesOf = (fields: object) =>
  Object.fromEntries(STRATEGIES.map((strategy) => [strategy, { strategy, ...fields }]));

/** The release's node comes first. */
async function startBoth(place: Place, options: object) {
  return [await startNode('released', place, options), await startNode('current', place, options)];
}

/** The fields that the release's decisions have. */
function releasedFields({ limits, degraded, ...binding }: RateLimitDecision) {
  const fields = ['allowed', 'policy', 'limit', 'remaining', 'resetAtMs', 'retryAfterMs'];
  return { degraded, limits: [binding, ...limits].map((status) => fields.map((field) => status[field])) };
}

const turns = fc.record({
  node: fc.nat(1),
  action: fc.oneof(
    { weight: 20, arbitrary: fc.constant('consume') },
    { weight: 4, arbitrary: fc.constant('refund') },
    fc.constant('reset'),
    fc.constant('block'),
  ),
  client: fc.constantFrom<string | { ip: string }>('alice', { ip: '192.0.2.1' }, { ip: '2001:db8::1' }),
  limits: fc.shuffledSubarray([...STRATEGIES], { minLength: 1 }),
  cost: fc.nat(4),
  afterMs: fc.nat(4000),
});

const DAY_SECONDS = 86_400;

/** One of each kind of state that the release does not know. */
const NEW_POLICIES = {
  monthly: { period: 'month', maxRequests: 10 },
  metered: { maxRequests: Infinity, windowSeconds: DAY_SECONDS },
  coarse: { strategy: 'slidingWindow', maxRequests: 10, windowSeconds: DAY_SECONDS, resolutionSeconds: 60 },
  exports: { strategy: 'concurrency', maxRequests: 2, leaseSeconds: 3600 },
  stepped: { maxRequests: 1, windowSeconds: 1, blockSeconds: [5, 3600] },
} as const;

/** Lets a released node purge a table until the row of one lapsed budget is gone. Redis has no purge. */
async function purgeByRelease(place: Place, clock: ManualClock, afterMs: number) {
  const dataSource = await openDataSource('postgres', place.url);
  const { tableName } = place.store as { tableName: string };
  const keys = async () =>
    (await dataSource.query(`SELECT store_key FROM ${tableName} ORDER BY 1`)) as object[];
  try {
    const before = await keys();
    const node = await startPurgingRelease(place, { clock: clock.now, windowSeconds: 1 });
    await node.consume('brief');
    expect(await keys()).toHaveLength(before.length + 1);
    clock.advance(afterMs);
    await eventually(async () => expect(await keys()).toEqual(before));
  } finally {
    await dataSource.destroy();
  }
}

describeBesideRelease((newPlace, target) => {
  it('answers each turn as one released node would alone', async () => {
    const clock = new ManualClock();
    const options = { clock: clock.now, policies: policiesOf({ maxRequests: 7, windowSeconds: 60 }) };
    const nodes = await startBoth(newPlace(), options);
    const alone = await startNode('released', undefined, options);
    const refunds: (() => Promise<unknown>)[] = [];
    const verdicts = new Set<boolean>();

    for (const turn of fc.sample(turns, { seed: 1, numRuns: 400, unbiased: true })) {
      const { action, client, limits, cost } = turn;
      const pair = [nodes[turn.node], alone];
      const onPair = <T>(call: (node: RateLimitService, index: number) => Promise<T>) =>
        Promise.all(pair.map(call));
      clock.advance(turn.afterMs);

      if (action === 'refund') await refunds.pop()?.();
      else if (action === 'reset') await onPair((node) => node.reset(client, limits));
      else if (action === 'block') await onPair((node) => node.block(client, 20, limits));
      else {
        // A node repeats a refusal for up to a second, whatever the other does meanwhile. It never repeats a peek.
        const { allowed } = await alone.peek(client, limits, { cost });
        const decisions = await onPair((node) =>
          node[allowed ? 'consume' : 'peek'](client, limits, { cost }),
        );
        const [shared, expected] = decisions.map(releasedFields);
        expect({ turn, ...shared }).toEqual({ turn, ...expected });
        if (allowed) refunds.push(() => onPair((node, index) => node.refund(decisions[index])));
        verdicts.add(allowed);
      }
    }
    expect(verdicts.size).toBe(2);
  });

  it.each([
    // The release read these as the 21st and the 28th.
    ['Unix seconds', { anchor: Date.parse('2026-05-17') / 1000 }, /^2027-01-21/],
    ['a local date', { anchor: '2026-03-01', timeZone: 'America/New_York' }, /^2027-02-01T05:00/],
  ])('shares a period with a release that misread its anchor of %s', async (_, schedule, end) => {
    const clock = new ManualClock(Date.parse('2027-01-10'));
    const place = newPlace();
    const options = { ...schedule, clock: clock.now, period: 'month', maxRequests: 10 } as const;
    const [old, current] = [
      await startNode('withCalendar', place, options),
      await startNode('current', place, options),
    ];
    for (let used = 1; used <= 10; used++)
      expect(await (used % 2 ? old : current).consume('alice')).toMatchObject({ allowed: true, used });

    const { resetAtMs } = await current.consume('alice');
    expect(new Date(resetAtMs).toISOString()).toMatch(end);
    clock.set(resetAtMs - 1);
    for (const node of [old, current])
      expect(await node.peek('alice')).toMatchObject({ used: 10, resetAtMs });
    clock.set(resetAtMs);
    expect((await current.consume('alice')).used).toBe(1);
    expect((await old.consume('alice')).used).toBe(2);
  });

  if (target === 'postgres') {
    it("leaves new kinds of budget, and overrides, to outlive the release's purge", async () => {
      const clock = new ManualClock();
      const place = newPlace();
      const options = { clock: clock.now, policies: NEW_POLICIES };
      const node = await startNode('current', place, options);
      await node.consume('alice', ['monthly', 'coarse', 'exports', 'stepped']);
      await node.consume('alice', 'metered', { cost: 2 ** 40 });
      await node.consume('alice', 'stepped'); // Its window and first block end before the purge. Its step does not.
      await node.override('alice', 'monthly', { maxRequests: 500 });
      await node.override(null, 'coarse', { maxRequests: 20, seconds: DAY_SECONDS });

      await purgeByRelease(place, clock, 600_000);

      const newcomer = await startNode('current', place, options);
      const peek = (policy: string) => newcomer.peek('alice', policy);
      await eventually(async () => expect(await peek('monthly')).toMatchObject({ limit: 500, used: 1 }));
      expect(await peek('coarse')).toMatchObject({ limit: 20, used: 1 });
      expect(await peek('metered')).toMatchObject({ used: 2 ** 40 });
      expect(await peek('exports')).toMatchObject({ used: 1 });
      await newcomer.consume('alice', 'stepped');
      expect(await newcomer.consume('alice', 'stepped')).toMatchObject({ retryAfterMs: 3_600_000 });
    });
  }

  describe.each(STRATEGIES)('with a %s', (strategy) => {
    it.each([
      ['the release', 0],
      ['the working tree', 1],
    ])('keeps a lock-out that %s began', async (_, first) => {
      const clock = new ManualClock();
      const policies = policiesOf({ maxRequests: 2, windowSeconds: 60, blockSeconds: 300 });
      const nodes = await startBoth(newPlace(), { clock: clock.now, policies });
      const [one, other] = [nodes[first], nodes[1 - first]];
      await one.consume('alice', strategy);
      await other.consume('alice', strategy);

      expect(await one.consume('alice', strategy)).toMatchObject({ allowed: false, retryAfterMs: 300_000 });
      clock.advance(100_000);
      expect(await other.consume('alice', strategy)).toMatchObject({ allowed: false, retryAfterMs: 200_000 });
      clock.advance(200_000);
      expect(await other.consume('alice', strategy)).toMatchObject({ allowed: true, remaining: 1 });
      expect(await one.consume('alice', strategy)).toMatchObject({ allowed: true, remaining: 0 });
    });

    it("admits exactly the limit when both race, on the server's clock", async () => {
      const nodes = await startBoth(newPlace(), {});
      // Unnamed, so both must spell its scope alike. Nothing of so long a window comes back during the test.
      const limit = { strategy, maxRequests: 60, windowSeconds: 366 * 86_400 };
      const left: number[] = [];
      const takeAll = async (node: RateLimitService) => {
        for (let call = 0; call < 20; call++) {
          const { allowed, remaining, degraded } = await node.consume('alice', limit);
          expect(degraded).toBe(false);
          if (allowed) left.push(remaining);
        }
      };

      await Promise.all([...nodes, ...nodes, ...nodes].map(takeAll));

      expect(left.sort((a, b) => a - b)).toEqual([...Array(60).keys()]);
    });
  });
});
