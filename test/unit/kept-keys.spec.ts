import { EventEmitter } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createLimit, DEFAULT_POLICY } from '../../src/core/policy.js';
import { createCharge, type LimitCharge } from '../../src/limiter/charges/charge.js';
import { Decision } from '../../src/limiter/charges/decision.js';
import { LimiterLog } from '../../src/limiter/reporting/log.js';
import { BlockRecorder } from '../../src/observability/dashboard/figures/block-recorder.js';
import { PolicyTraffic } from '../../src/observability/dashboard/figures/policy-traffic.js';
import { PolicyCounts } from '../../src/observability/decision-counter.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { fail, limiterOn } from '../support/limiter.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const CLIENTS = 40;
const BODY_BYTES = 500_000;
const LIMIT = createLimit('default', DEFAULT_POLICY, 'named', 'a test');
const REFUSAL = {
  nowMs: 1,
  outcomes: [{ fits: false, remaining: 0, risesAtMs: 9000, retryAtMs: 9000, lapsesAtMs: 0 }],
};

/** How many bodies stay in memory after each client has come twice, with a key that was cut from a body. */
async function bodiesKeptBy(see: (charge: LimitCharge) => unknown): Promise<number> {
  const heapBytes = () => (collectGarbage(), process.memoryUsage().heapUsed);
  const before = heapBytes();
  for (let i = 0; i < 2 * CLIENTS; i++) {
    const key = `someone-${i >> 1}@example.com`.padEnd(BODY_BYTES).trim();
    await see(createCharge(LIMIT, key, 1 + (i % 2), 1));
  }
  return (heapBytes() - before) / BODY_BYTES;
}

describe('a key that was cut from a large body does not keep it alive', () => {
  it('in the log', async () => {
    const events = new EventEmitter();
    const log = new LimiterLog(events as never, { log() {}, warn() {}, error() {} }, true);
    const kept = await bodiesKeptBy((charge) =>
      events.emit('refused', new Decision([charge], REFUSAL, 'store'), undefined),
    );
    log.close();
    expect(kept).toBeLessThan(CLIENTS / 4);
  });

  it('in the memory store', async () => {
    const store = new MemoryStore(1000);
    const kept = await bodiesKeptBy((charge) => store.consume(charge, 1));
    store.close();
    expect([store.size, kept < CLIENTS / 4]).toEqual([CLIENTS, true]);
  });

  it.each([
    ['the refusal cache', async () => REFUSAL],
    ['the backlog', fail],
  ])('in %s', async (_, execute) => {
    const limiter = limiterOn({ execute }, { clock: () => 1, logRefusals: false });
    const kept = await bodiesKeptBy((charge) => limiter.ledger.consume([charge]));
    await limiter.close();
    expect(kept).toBeLessThan(CLIENTS / 4);
  });

  it('on the dashboard', async () => {
    const traffic = new PolicyTraffic(new PolicyCounts('default', 0));
    const kept = await bodiesKeptBy((charge) => {
      traffic.record(new Decision([charge], REFUSAL, 'store'), 0, undefined, undefined);
      if (charge.limit === 2) traffic.catchUp(0, 1);
    });
    expect(kept).toBeLessThan(CLIENTS / 4);
    expect(traffic.refused.all().map(({ detail }) => detail.limit)).toEqual(Array(CLIENTS).fill(2));
  });

  it("in the dashboard's list of blocks", async () => {
    const limiter = { events: new EventEmitter(), now: () => 1, declaredLimits: [LIMIT] };
    const recorder = new BlockRecorder(limiter as never);
    const kept = await bodiesKeptBy((charge) =>
      limiter.events.emit('adjusted', 'block', [{ ...charge, key: charge.client, blockMs: 9000 }]),
    );
    expect(kept).toBeLessThan(CLIENTS / 4);
    expect(recorder.figures().blocks).toHaveLength(CLIENTS);
  });
});
