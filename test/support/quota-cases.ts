import fc from 'fast-check';
import type { RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import { ManualClock } from 'nestjs-rate-limits/testing';
import type { startLimiter } from './limiter.js';

export const at = (text: string) => Date.parse(text);
export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;
const { MAX_SAFE_INTEGER } = Number;

/** A policy that takes its key and its schedule from `customer()`. */
export const BY_CUSTOMER = {
  keyFunction: (req) => req.id,
  anchor: (req) => req.anchor,
  timeZone: (req) => req.timeZone,
} satisfies RateLimiterOptions;

export const customer = (fields: object) => ({ req: { ip: '203.0.113.1', id: 'ada', ...fields } });

type Limiter = Awaited<ReturnType<typeof startLimiter>>['limiter'];

/** Starts two nodes on one store. On memory they are the same one. */
export type StartNodes = (options: RateLimiterOptions) => Promise<Limiter[]>;

const ZONES = ['UTC', 'Pacific/Kiritimati', 'Pacific/Pago_Pago', 'America/New_York', 'Asia/Kathmandu'];
/** The shortest that each period can be in those zones. */
const SHORTEST_MS = {
  day: 23 * HOUR_MS,
  week: 167 * HOUR_MS,
  month: 671 * HOUR_MS,
  year: 365 * DAY_MS - HOUR_MS,
};

/** What must hold on every store. `runs` is the number of random customers for each period. */
export function itKeepsQuotas(startNodes: StartNodes, runs: number): void {
  async function start(options: RateLimiterOptions, now = '2027-01-10T00:00Z') {
    const clock = new ManualClock(at(now));
    return { clock, nodes: await startNodes({ ...options, clock: clock.now }) };
  }

  it.each([
    ['in mid-period', '2027-01-20T00:00Z'],
    ['after the old period has ended', '2027-02-10T12:00Z'],
  ])('gives no extra quota for an anchor that moves by a day, %s', async (_, now) => {
    const { nodes, clock } = await start({ ...BY_CUSTOMER, period: 'month', maxRequests: 100 });
    const moved = customer({ anchor: '2026-06-11' });
    await nodes[0].consume(customer({ anchor: '2026-06-10' }), undefined, { cost: 99 });

    clock.set(at(now));
    const resetAtMs = at('2027-02-11T00:00Z');
    expect(await nodes[1].consume(moved)).toMatchObject({ allowed: true, used: 100, resetAtMs });
    clock.set(resetAtMs - 1);
    expect(await nodes[0].peek(moved)).toMatchObject({ allowed: false, retryAfterMs: 1 });
    clock.set(resetAtMs);
    expect(await nodes[0].consume(moved)).toMatchObject({ used: 1, resetAtMs: at('2027-03-11T00:00Z') });
  });

  it('settles across a change, and forgets one that is taken back', async () => {
    const { nodes, clock } = await start({ ...BY_CUSTOMER, period: 'month', maxRequests: 100, cost: 40 });
    const [tenth, twentieth] = [customer({ anchor: '2026-06-10' }), customer({ anchor: '2026-06-20' })];
    const [before, after] = [await nodes[0].consume(tenth), await nodes[1].consume(twentieth)];
    expect(after.resetAtMs).toBe(at('2027-02-20T00:00Z'));
    await nodes[0].settle(before, 1);
    expect(await nodes[0].consume(tenth)).toMatchObject({ used: 81, resetAtMs: at('2027-02-10T00:00Z') });
    await nodes[1].settle(after, 2);
    expect((await nodes[0].peek(tenth)).used).toBe(43);

    clock.set(at('2027-02-10T00:00Z'));
    expect(await nodes[1].consume(tenth)).toMatchObject({ used: 40, resetAtMs: at('2027-03-10T00:00Z') });
  });

  it.each(['day', 'week', 'month', 'year'] as const)(
    'starts no two quotas less than half a %s apart, and none later than it said',
    async (period) => {
      const { nodes, clock } = await start({ ...BY_CUSTOMER, period, maxRequests: 1 });
      const lengthMs = SHORTEST_MS[period];
      const share = fc.integer({ min: 1, max: 100 }).map((percent) => (percent * lengthMs) / 100);
      const steps = fc.record({
        node: fc.nat(1),
        // Small moves leave the slivers that a quota must not fit in.
        moveMs: fc.oneof(
          fc.constant(0),
          share,
          share.map((ms) => Math.round(ms / 10)),
          share.map((ms) => -ms),
        ),
        timeZone: fc.option(fc.constantFrom(...ZONES), { freq: 2 }),
        pauseMs: fc.oneof(share, fc.constant(Infinity)),
      });
      const customers = fc.sample(fc.array(steps, { minLength: 25, maxLength: 25 }), {
        seed: 23,
        numRuns: runs,
        unbiased: true,
      });

      for (const [id, history] of customers.entries()) {
        let anchorMs = clock.now();
        let [timeZone, lastStartMs, quotas] = ['UTC', -Infinity, 0];
        // The customer takes each quota as soon as it can: it never waits past the time that it was told.
        for (const step of history) {
          const hasChanged = step.moveMs !== 0 || step.timeZone !== null;
          anchorMs += step.moveMs;
          timeZone = step.timeZone ?? timeZone;
          const client = customer({ id, timeZone, anchor: new Date(anchorMs).toISOString().slice(0, -1) });
          const wasDue = quotas > 0 && !hasChanged && history[history.indexOf(step) - 1].pauseMs === Infinity;
          const { allowed, resetAtMs } = await nodes[step.node].consume(client);
          if (wasDue) expect(allowed).toBe(true);
          if (allowed) {
            // The first quota is met at any point of its period, so only the later ones have a known start.
            if (quotas++ > 1) expect(clock.now() - lastStartMs).toBeGreaterThanOrEqual(lengthMs / 2);
            lastStartMs = clock.now();
          }
          clock.set(Math.min(clock.now() + step.pauseMs, resetAtMs));
        }
        expect(quotas).toBeGreaterThan(2);
      }
    },
  );

  it.each([{ period: 'month' }, { windowSeconds: 3600 }] as const)(
    'counts every unit up to 2^53 - 1 with %j',
    async (span) => {
      const { nodes } = await start({ ...span, maxRequests: () => BigInt(MAX_SAFE_INTEGER - 2) });
      let used = 0;
      const spend = async (cost: number) => {
        const decision = await nodes[used % 2].consume(7n, undefined, { cost: BigInt(cost) });
        used += cost;
        expect(decision).toMatchObject({ allowed: true, used, remaining: MAX_SAFE_INTEGER - 2 - used });
        return decision;
      };
      for (const cost of [2 ** 31 - 2, 1, 1, 5e9, 2 ** 52 + 1]) await spend(cost);
      await spend(MAX_SAFE_INTEGER - 60 - used);
      while (used < MAX_SAFE_INTEGER - 2)
        await spend(used % 5 === 0 ? 1 : Math.min(7, MAX_SAFE_INTEGER - 2 - used));
      expect(await nodes[0].consume('7')).toMatchObject({ allowed: false, used });

      await nodes[1].override(7, 'default', { maxRequests: BigInt(MAX_SAFE_INTEGER) });
      expect(await nodes[0].overrides()).toMatchObject([{ maxRequests: MAX_SAFE_INTEGER }]);
      expect(await nodes[0].consume(7, undefined, { cost: 2 })).toMatchObject({
        allowed: true,
        remaining: 0,
      });

      const estimate = await nodes[0].consume('bob', undefined, { cost: 2 ** 52 });
      await nodes[0].settle(estimate, 6_000_000_001n);
      await nodes[0].settle(await nodes[0].consume('bob'), 2n ** 52n);
      expect((await nodes[1].peek('bob')).used).toBe(2 ** 52 + 6_000_000_001);
    },
  );

  it.each(['fixedWindow', 'slidingWindow', 'tokenBucket'] as const)(
    'gives each length of a computed %s the budget of that constant',
    async (strategy) => {
      const plan = {
        strategy,
        maxRequests: 1,
        keyFunction: (req) => req.id,
        windowSeconds: async (req) => req.seconds,
      };
      const { nodes } = await start({ policies: { plan } });
      const consume = (node: number, seconds: unknown) => nodes[node].consume(customer({ seconds }), 'plan');
      expect(await consume(0, 60)).toMatchObject({ allowed: true });
      expect(await consume(1, 3600n)).toMatchObject({ allowed: true });
      expect(await consume(0, '3600')).toMatchObject({ allowed: false, retryAfterMs: HOUR_MS });
      const constant = { policy: 'plan', windowSeconds: 60 };
      expect(await nodes[1].peek('ada', constant)).toMatchObject({ allowed: false, retryAfterMs: 60_000 });

      await nodes[0].reset(customer({ seconds: 3600 }), 'plan');
      expect(await consume(0, 3600)).toMatchObject({ allowed: true });
      await nodes[0].block('ada', 90, constant);
      expect(await consume(0, 60)).toMatchObject({ allowed: false, retryAfterMs: 90_000 });
    },
  );
}
