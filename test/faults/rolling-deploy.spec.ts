// During a deploy, nodes of a release and of the working tree serve the same clients from one store.
import fc from 'fast-check';
import { CommandSkippedError, type RateLimitDecision, type RateLimitService } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';
import type { Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { describeBesideReleases, startNode, startPurgingRelease } from '../support/release-nodes.js';
import { storeOf, takeComplaints } from '../support/release-nodes.js';
import type { Release } from '../support/release.js';
import { openDataSource } from '../support/stores.js';
import { watchCommands } from './watch.js';

const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;
const policiesOf = (fields: object) =>
  Object.fromEntries(STRATEGIES.map((strategy) => [strategy, { strategy, ...fields }]));

/** The release's node comes first. */
async function startBoth(release: Release, place: Place, options: object) {
  return [await startNode(release, place, options), await startNode('current', place, options)];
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

/** One of each kind of state that 0.1.0 does not know. */
const NEW_POLICIES = {
  monthly: { period: 'month', maxRequests: 10 },
  metered: { maxRequests: Infinity, windowSeconds: DAY_SECONDS },
  coarse: { strategy: 'slidingWindow', maxRequests: 10, windowSeconds: DAY_SECONDS, resolutionSeconds: 60 },
  exports: { strategy: 'concurrency', maxRequests: 2, leaseSeconds: 3600 },
  stepped: { maxRequests: 1, windowSeconds: 1, blockSeconds: [5, 3600] },
} as const;

/** Lets a released node purge a table until the row of one lapsed budget is gone. Redis has no purge. */
async function purgeByRelease(release: Release, place: Place, clock: ManualClock, afterMs: number) {
  const dataSource = await openDataSource('postgres', place.url);
  const { tableName } = place.store as { tableName: string };
  const keys = async () =>
    (await dataSource.query(`SELECT store_key FROM ${tableName} ORDER BY 1`)) as object[];
  try {
    const before = await keys();
    const node = await startPurgingRelease(release, place, { clock: clock.now, windowSeconds: 1 });
    await node.consume('brief');
    expect(await keys()).toHaveLength(before.length + 1);
    clock.advance(afterMs);
    await eventually(async () => expect(await keys()).toEqual(before));
  } finally {
    await dataSource.destroy();
  }
}

/** A node of the working tree whose store can be down, or can lose the replies to the first writes that follow. */
async function startUnreliable(place: Place, options: object) {
  const storage = await storeOf('current', place);
  const execute = storage.execute.bind(storage);
  const link = { isDown: false, repliesToLose: 0 };
  storage.execute = async (command) => {
    if (link.isDown) throw new CommandSkippedError('down', 'no connection');
    const result = await execute(command);
    if (command.charges.length > 1 && link.repliesToLose-- > 0) throw new Error('The reply was lost.');
    return result;
  };
  return { link, node: await startNode('current', undefined, { ...options, storage }) };
}

describeBesideReleases((release, newPlace, target) => {
  it('answers each turn as one released node would alone', async () => {
    const clock = new ManualClock();
    const options = { clock: clock.now, policies: policiesOf({ maxRequests: 7, windowSeconds: 60 }) };
    const nodes = await startBoth(release, newPlace(), options);
    const alone = await startNode(release, undefined, options);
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

  if (release === '0.2.0')
    it.each([
      // The release read these as the 21st and the 28th.
      ['Unix seconds', { anchor: Date.parse('2026-05-17') / 1000 }, /^2027-01-21/],
      ['a local date', { anchor: '2026-03-01', timeZone: 'America/New_York' }, /^2027-02-01T05:00/],
    ])('shares a period with a release that misread its anchor of %s', async (_, schedule, end) => {
      const clock = new ManualClock(Date.parse('2027-01-10'));
      const place = newPlace();
      const options = { ...schedule, clock: clock.now, period: 'month', maxRequests: 10 } as const;
      const [old, current] = [
        await startNode(release, place, options),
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

      await purgeByRelease(release, place, clock, 600_000);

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
      const nodes = await startBoth(release, newPlace(), { clock: clock.now, policies });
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

    it('goes on from what the working tree wrote back after an outage, among its own charges', async () => {
      const clock = new ManualClock();
      const place = newPlace();
      const options = { clock: clock.now, strategy, maxRequests: 40, windowSeconds: 4000 };
      const old = await startNode(release, place, options);
      const { node, link } = await startUnreliable(place, options);
      const alone = await startNode(release, undefined, options);
      /** Makes the same call on `alone`, a second after the last one. Returns the way to refund both. */
      const consume = async (through: RateLimitService, cost: number) => {
        clock.advance(1000);
        const decisions = [
          await through.consume('alice', undefined, { cost }),
          await alone.consume('alice', undefined, { cost }),
        ];
        expect(decisions[0]).toMatchObject({ allowed: true, degraded: through === node && link.isDown });
        return () => Promise.all([through.refund(decisions[0]), alone.refund(decisions[1])]);
      };
      const expectSame = async () => {
        const expected = (await alone.peek('alice')).remaining;
        for (const each of [old, node])
          expect(await each.peek('alice')).toMatchObject({ remaining: expected, degraded: false });
      };

      await consume(old, 1);
      const refundFromBefore = await consume(node, 2);
      link.isDown = true;
      await consume(node, 3);
      const refundOld = await consume(old, 4);
      const refundWrittenBack = await consume(node, 5);
      await consume(node, 6);
      await consume(old, 7);
      await refundFromBefore();
      Object.assign(link, { isDown: false, repliesToLose: 1 });
      await node.flush();

      expect(link.repliesToLose).toBeLessThanOrEqual(0);
      expect((await old.peek('alice')).remaining).toBe(40 - 26);
      await refundOld();
      await expectSame();
      await refundWrittenBack();
      await consume(old, 8);
      // A sliding log's entries lapse one by one from here, each at the time of its own request.
      clock.advance(3_990_500);
      for (let second = 0; second < 10; second++, clock.advance(1000)) await expectSame();
      expect(takeComplaints()).toEqual([expect.stringContaining('The store is down')]);
    });

    it('admits exactly the limit while the working tree prefetches', async () => {
      const place = newPlace();
      const limit = { strategy, maxRequests: 300, windowSeconds: 366 * DAY_SECONDS };
      const old = await startNode(release, place, limit);
      const storage = await storeOf('current', place);
      const { sent } = watchCommands(storage);
      const node = await startNode('current', undefined, { ...limit, storage, prefetch: 20 });
      const takeUpTo = async (most: number, through: RateLimitService) => {
        let count = 0;
        while (count < most && (await through.consume('alice')).allowed) count++;
        return count;
      };

      const [byOld, byNode] = await Promise.all([takeUpTo(50, old), takeUpTo(150, node)]);
      await node.flush();

      expect([byOld, byNode]).toEqual([50, 150]);
      expect(sent.consume).toBeLessThan(150);
      expect((await old.peek('alice')).remaining).toBe(100);
      const raced = await Promise.all([takeUpTo(101, old), takeUpTo(101, node)]);
      await node.flush();
      expect(raced[0] + raced[1] + (await old.peek('alice')).remaining).toBe(100);
    });

    it("admits exactly the limit when both race, on the server's clock", async () => {
      const nodes = await startBoth(release, newPlace(), {});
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
