import { EventEmitter } from 'node:events';
import fc from 'fast-check';
import { ManualClock } from 'nestjs-rate-limits/testing';
import { createLimit, DEFAULT_POLICY } from '../../src/core/policy.js';
import type { StoreCommand } from '../../src/core/store.js';
import { LastKnown } from '../../src/limiter/shared/last-known.js';
import { LocalBudgets } from '../../src/limiter/shared/local-budgets.js';
import { SharedStore } from '../../src/limiter/shared/shared-store.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { command, STRATEGIES } from '../support/redis-commands.js';

const POLICY = createLimit('test', { ...DEFAULT_POLICY, onStoreError: 'deny' }, 'named', 'a test');

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/** A cache in front of a store whose own clock follows the fake timers. */
function setUp() {
  const store = new MemoryStore(100_000);
  const asked: StoreCommand[] = [];
  const link = { latencyMs: 0, error: undefined as Error | undefined };
  let appMs: number | undefined;
  const execute = async (question: StoreCommand) => {
    asked.push(question);
    if (link.error) throw link.error;
    const result = store.execute(question);
    if (link.latencyMs) await new Promise((resolve) => setTimeout(resolve, link.latencyMs));
    return result;
  };
  const options = { maxKeys: 100_000, storeTimeoutMs: 1000, clock: () => appMs! };
  const budgets = new LocalBudgets();
  const lastKnown = new LastKnown(options.maxKeys, undefined, () => {});
  const shared = new SharedStore({ execute }, budgets, lastKnown, options, new EventEmitter() as never);
  const cache = {
    async execute({ kind, charges: bare, nowMs }: StoreCommand) {
      const charges = bare.map((charge) => ({ ...charge, policy: POLICY }));
      appMs = nowMs;
      if (kind === 'consume' || kind === 'peek') {
        const decision = await shared.decide(kind, charges);
        if (decision.degraded) throw link.error!;
        return { nowMs: decision.nowMs, outcomes: decision.outcomes };
      }
      if (kind === 'refund') await shared.refund(charges);
      else await Promise.all(charges.map((charge) => shared.adjust(kind as 'reset', charge)));
      return { nowMs: nowMs ?? Date.now(), outcomes: [] };
    },
  };
  const send = async (kind, charge: object = {}, nowMs?: number) =>
    cache.execute(command(kind, { scope: '[]', limit: 1, ...charge }, nowMs));
  const fits = async (charge?: object, nowMs?: number) =>
    (await send('consume', charge, nowMs)).outcomes[0].fits;
  const exhaust = async (charge?: object, nowMs?: number) => {
    while (await fits(charge, nowMs));
    asked.length = 0;
  };
  const resetElsewhere = () => store.execute(command('reset', { scope: '[]' }));
  return { cache, asked, link, send, fits, exhaust, resetElsewhere };
}

describe('the refusal cache', () => {
  const terms = fc.record({
    budget: fc.nat(2),
    limit: fc.constantFrom(0, 2, 2, 2, 3, 5),
    cost: fc.constantFrom(0, 1, 1, 1, 2, 3),
    blockMs: fc.constantFrom(0, 0, 20, 100, 250),
    shadow: fc.constantFrom(false, false, false, true),
  });
  const scenario = fc.record({
    strategies: fc.array(fc.constantFrom(...STRATEGIES), { minLength: 3, maxLength: 3 }),
    // Few kinds of request, so that they repeat and the cache has something to answer.
    requests: fc.array(
      fc.uniqueArray(terms, { minLength: 1, selector: ({ budget }) => budget, maxLength: 3 }),
      {
        minLength: 4,
        maxLength: 4,
      },
    ),
    steps: fc.array(
      fc.record({
        kind: fc.constantFrom(...Array(12).fill('consume'), 'peek', 'refund', 'reset', 'block'),
        request: fc.nat(3),
        afterMs: fc.constantFrom(0, 0, 0, 0, 1, 9, 10, 20, 33, 50, 100, -10),
      }),
      { minLength: 60, maxLength: 60 },
    ),
  });

  it.each(["the app's clock", "the store's clock"])('changes no answer, by %s', async (clockName) => {
    const isOwn = clockName === "the app's clock";
    let replayed = 0;
    const property = fc.asyncProperty(scenario, async ({ strategies, requests, steps }) => {
      jest.clearAllTimers();
      jest.setSystemTime(1_000_000);
      const { cache, asked } = setUp();
      const plain = new MemoryStore(100);
      const clock = new ManualClock();
      const lapses: number[] = [];
      for (const { kind, request, afterMs } of steps) {
        clock.advance(afterMs);
        jest.advanceTimersByTime(isOwn ? 1 : Math.abs(afterMs));
        const charges = requests[request].map(({ budget, ...rest }) => ({
          ...rest,
          scope: `[${budget}]`,
          strategy: strategies[budget],
          windowMs: 100 * (budget + 1),
          lapsesAtMs: kind === 'refund' ? (lapses[budget] ?? 0) : 0,
        }));
        const step = command(kind, charges, isOwn ? clock.now() : undefined);
        const expected = plain.execute(step);
        const calls = asked.length;
        const answer = await cache.execute(step);
        if (asked.length === calls) replayed++;
        // In a block, no outcome tells when `used` next falls, so a repeated refusal may show it too high.
        const outcomes = answer.outcomes.map((outcome, index) =>
          outcome.remaining === 0
            ? { ...outcome, used: Math.min(outcome.used!, expected.outcomes[index].used!) }
            : outcome,
        );
        if (JSON.stringify({ ...answer, outcomes }) !== JSON.stringify(expected))
          expect(answer).toEqual(expected);
        expected.outcomes.forEach(({ lapsesAtMs }, index) => {
          if (lapsesAtMs) lapses[requests[request][index].budget] = lapsesAtMs;
        });
      }
    });
    await fc.assert(property, { seed: 3, numRuns: 1000 });
    expect(replayed).toBeGreaterThan(1250);
  });

  it('asks once a second, however many requests wait for the answer', async () => {
    const { asked, fits, exhaust } = setUp();
    await exhaust();
    for (let tenth = 0; tenth < 30; tenth++) {
      jest.advanceTimersByTime(100);
      expect(await Promise.all(Array.from({ length: 50 }, () => fits()))).not.toContain(true);
    }
    expect(asked).toHaveLength(3);
  });

  it('keeps a refusal that came in one batch with the admissions', async () => {
    const { asked, fits } = setUp();
    expect(await Promise.all([fits(), fits()])).toEqual([true, false]);
    await fits();
    expect(asked).toHaveLength(2);
  });

  it('holds a blocked client that alternates between two costs', async () => {
    const { asked, fits, exhaust } = setUp();
    const blocking = { limit: 2, blockMs: 60_000 };
    await exhaust(blocking);
    for (let i = 0; i < 20; i++) expect(await fits({ ...blocking, cost: 1 + (i % 2) })).toBe(false);
    expect(asked).toHaveLength(1);
  });

  it.each([
    ['real time', (ms) => void jest.advanceTimersByTime(ms), 5000],
    ["the app's clock", (ms) => 5000 + ms, 5000],
  ])("shows another node's reset after a second of %s", async (_, pass, startMs) => {
    const { fits, exhaust, resetElsewhere } = setUp();
    await exhaust({}, startMs);
    resetElsewhere();
    expect(await fits({}, startMs)).toBe(false);
    expect(await fits({}, pass(1000) ?? startMs)).toBe(true);
  });

  it('does not keep a refusal that a reset overtook', async () => {
    const { link, send, fits } = setUp();
    await fits();
    link.latencyMs = 50;
    const slow = fits();
    link.latencyMs = 0;
    await send('reset');
    jest.advanceTimersByTime(50);
    expect([await slow, await fits()]).toEqual([false, true]);
  });

  it('never quotes too short a wait when the answer was slow', async () => {
    const { link, send, fits } = setUp();
    const charge = { windowMs: 500 };
    await fits(charge);
    link.latencyMs = 200;
    const slow = fits(charge);
    link.latencyMs = 0;
    jest.advanceTimersByTime(200);
    await slow;

    const { nowMs, outcomes } = await send('consume', charge);
    expect(outcomes[0].retryAtMs - nowMs).toBeGreaterThanOrEqual(300);
    jest.advanceTimersByTime(300);
    expect(await fits(charge)).toBe(true);
  });

  it('fails all who wait for a renewal that fails, and then asks again', async () => {
    const { asked, link, fits, exhaust } = setUp();
    await exhaust();
    jest.advanceTimersByTime(1000);
    link.error = new Error('down');
    expect(await Promise.allSettled([fits(), fits()])).toMatchObject(Array(2).fill({ reason: link.error }));
    link.error = undefined;
    expect(await fits()).toBe(false);
    expect(asked).toHaveLength(2);
  });

  it('forgets rather than grow under a flood of refused keys', async () => {
    const { asked, fits, exhaust } = setUp();
    await exhaust();
    for (let client = 0; client < 10_000; client++) await fits({ client: `${client}`, limit: 0 });
    await fits();
    expect(asked).toHaveLength(10_001);
  });
});
