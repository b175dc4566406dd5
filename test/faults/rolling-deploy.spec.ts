// During a deploy, nodes of the release and of the working tree serve the same clients from one store.
import fc from 'fast-check';
import type { RateLimitDecision, RateLimitService } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';
import type { Place } from '../support/engines.js';
import { describeBesideRelease, startNode } from '../support/release-nodes.js';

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

describeBesideRelease((newPlace) => {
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
