import fc from 'fast-check';
import type { LimitOptions } from 'nestjs-rate-limits/limiter';
import { startLimiter } from '../support/limiter.js';
import { NaiveBudget } from './naive-model.js';

const SEED = 1_234_567;
const DAY_MS = 86_400_000;
const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'] as const;

const between = (min: number, max: number) => fc.integer({ min, max });
const largeUpTo = (max: number) => fc.noBias(fc.bigInt(1n, BigInt(max))).map(Number);
const stepsOf = (pauseMs, cost) =>
  fc.array(
    fc.record({ pauseMs, cost, kind: fc.constantFrom('consume', 'consume', 'consume', 'peek', 'refund') }),
    { maxLength: 50, size: 'max' },
  );

const small = (strategy) => fc.record({ strategy, limit: between(1, 12), windowMs: between(1, 2000) });
const smallSteps = stepsOf(fc.oneof(between(0, 3), between(0, 700)), fc.oneof(between(1, 2), between(0, 13)));

let clients = 0;

/** Plays steps on the limiter and on the model, and expects the same status of every limit at each. */
async function compare({ limiter, clock }, rules, steps) {
  const client = clients++;
  const models = rules.map(({ strategy, limit, windowMs }) => new NaiveBudget(strategy, limit, windowMs));
  const limits: LimitOptions[] = rules.map(({ strategy, limit, windowMs }, index) => ({
    name: `limit ${index}`,
    strategy,
    maxRequests: limit,
    windowSeconds: windowMs / 1000,
  }));
  const refunds: (() => Promise<void>)[] = [];

  for (const { pauseMs, cost, kind } of steps) {
    clock.advance(pauseMs);
    const nowMs = clock.now();
    if (kind === 'refund') {
      await refunds.splice(-1 - (cost % 3), 1)[0]?.();
      continue;
    }
    const fits = models.map((model) => model.remainingAt(nowMs) >= cost);
    const allowed = fits.every(Boolean);
    const decision = await limiter[kind](client, limits, { cost });
    if (allowed && kind === 'consume' && cost > 0) {
      const undo = models.map((model) => model.spend(cost, nowMs));
      refunds.push(() => (undo.forEach((each) => each(clock.now())), limiter.refund(decision)));
    }

    const expected = rules.map(({ limit, windowMs }, index) => {
      const model = models[index];
      const remaining = model.remainingAt(nowMs);
      const wanted = fits[index] ? Math.min(remaining + 1, limit) : cost;
      const resetAtMs = wanted > limit ? nowMs + windowMs : model.firstTimeWith(wanted, nowMs);
      const retryAfterMs = fits[index] ? 0 : resetAtMs - nowMs;
      const used = limit - remaining;
      return {
        allowed: fits[index],
        policy: `limit ${index}`,
        limit,
        remaining,
        used,
        resetAtMs,
        retryAfterMs,
        ...(cost > limit && { exceedsMaximum: true }),
      };
    });
    expect(decision.limits).toEqual(expected);
    expect(decision.allowed).toBe(allowed);
    expect(decision.retryAfterMs).toBe(Math.max(...expected.map(({ retryAfterMs }) => retryAfterMs)));
  }
}

async function agreeOn(rules, steps) {
  const app = await startLimiter();
  const property = fc.asyncProperty(rules, steps, (...trace) => compare(app, ...trace));
  await fc.assert(property, { seed: SEED, numRuns: 150 });
}

describe('the limiter decides as a naive model does', () => {
  it.each(STRATEGIES)('for a %s', (strategy) => agreeOn(fc.tuple(small(fc.constant(strategy))), smallSteps));

  it('for several limits at once', () =>
    agreeOn(fc.array(small(fc.constantFrom(...STRATEGIES)), { minLength: 2, maxLength: 4 }), smallSteps));

  it('for buckets whose arithmetic exceeds a double', () =>
    agreeOn(
      fc.tuple(
        fc.record({
          strategy: fc.constant('tokenBucket'),
          limit: largeUpTo(1e9),
          windowMs: largeUpTo(366 * DAY_MS),
        }),
      ),
      stepsOf(fc.oneof(between(0, 100), largeUpTo(20 * DAY_MS)), fc.oneof(between(1, 3), largeUpTo(3e8))),
    ));
});

it('admits a retry exactly at retryAfterMs, with any mix of strategies, blocks and clock jumps', async () => {
  const { limiter, clock } = await startLimiter();
  const limit = fc.record({
    strategy: fc.constantFrom(...STRATEGIES),
    maxRequests: between(4, 9),
    windowSeconds: between(1, 3000).map((ms) => ms / 1000),
    blockSeconds: fc.constantFrom(0, 0, 0.05, 4),
  });
  const step = fc.record({ pauseMs: fc.oneof(between(0, 20), between(-500, 500)), cost: between(1, 4) });
  let retries = 0;

  const property = fc.asyncProperty(
    fc.array(limit, { minLength: 1, maxLength: 3 }),
    fc.array(step, { minLength: 10, maxLength: 40 }),
    async (limits, steps) => {
      const client = clients++;
      for (const { pauseMs, cost } of steps) {
        clock.advance(pauseMs);
        const { allowed, retryAfterMs } = await limiter.consume(client, limits, { cost });
        if (allowed) continue;
        clock.advance(retryAfterMs - 1);
        expect(await limiter.consume(client, limits, { cost })).toMatchObject({
          allowed: false,
          retryAfterMs: 1,
        });
        clock.advance(1);
        expect(await limiter.consume(client, limits, { cost })).toMatchObject({ allowed: true });
        retries++;
      }
    },
  );

  await fc.assert(property, { seed: SEED, numRuns: 300 });
  expect(retries).toBeGreaterThan(1000);
});
