// A limiter in a process of its own, which does what a test tells it through nodes.ts and counts what it admits.
import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import { createRateLimiter, type RateLimitDecision } from 'nestjs-rate-limits/limiter';
import type { RateLimiter, RateLimiterOptions } from 'nestjs-rate-limits/limiter';
import type { Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { connect, type Connection } from '../support/stores.js';
import { pendingBudgetsOf, watchCommands } from './watch.js';

/** One call of a mix. `pick` chooses the earlier decision that a refund, settlement or release is for. */
export interface Call {
  action: 'consume' | 'refund' | 'settleLower' | 'settleHigher' | 'release';
  client: string;
  policies: string[];
  cost: number;
  pick: number;
  pauseMs: number;
}

/** A decision that admitted, and what still stands of it under each policy. */
interface Admitted {
  decision: RateLimitDecision;
  client: string;
  costs: Record<string, number>;
  isSettled?: boolean;
}

const LANES = 4;
/** The name of the mix's concurrency policy. */
const PLACES = 'places';

let connection: Connection;
let limiter: RateLimiter;
let commands: ReturnType<typeof watchCommands>;
let admitted: Admitted[] = [];
let degraded = 0;
let logs: string[] = [];
console.error = console.warn = console.log = (_tag, message) => void logs.push(message);

async function inLanes<T>(items: T[], work: (item: T) => Promise<unknown>) {
  const queue = items.values();
  const lane = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: LANES }, lane));
}

/** One of the last few decisions that qualify, so that it is often from the other side of a fault. */
function pickAdmitted(pick: number, qualifies: (each: Admitted) => unknown): Admitted | undefined {
  const recent = admitted.slice(-100).filter(qualifies);
  return recent[pick % recent.length];
}

const ratesOf = ({ costs }: Admitted) => Object.keys(costs).filter((policy) => policy !== PLACES);

/** A call that finds no decision to act on is a `consume`. */
async function make({ action, client, policies, cost, pick }: Call): Promise<void> {
  if (action === 'refund') {
    const target = pickAdmitted(pick, ({ costs }) => Object.keys(costs).length);
    if (target) return ((target.costs = {}), limiter.refund(target.decision));
  } else if (action === 'release') {
    const target = pickAdmitted(pick, ({ costs }) => costs[PLACES]);
    if (target) return (delete target.costs[PLACES], limiter.release(target.decision));
  } else if (action !== 'consume') {
    const target = pickAdmitted(pick, (each) => !each.isSettled && ratesOf(each).length);
    if (target) {
      const trueCost = (estimate: number) => (action === 'settleLower' ? pick % estimate : estimate + cost);
      const costs = Object.fromEntries(ratesOf(target).map((name) => [name, trueCost(target.costs[name])]));
      Object.assign(target, { isSettled: true, costs: { ...target.costs, ...costs } });
      return limiter.settle(target.decision, costs);
    }
  }
  const decision = await limiter.consume(client, policies, { cost });
  if (decision.degraded) degraded++;
  if (decision.allowed)
    admitted.push({ decision, client, costs: Object.fromEntries(policies.map((name) => [name, cost])) });
}

function bytesInUse(): number {
  // The second collection frees the array buffers that the first found dead.
  for (let i = 0; i < 2; i++) gc!();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const steps = {
  async open({ target, url, store }: Place, options: RateLimiterOptions) {
    [admitted, degraded, logs] = [[], 0, []];
    connection = await connect(target, url, { store });
    commands = watchCommands(connection.store);
    limiter = await createRateLimiter({ storage: connection.store, logRefusals: false, ...options });
    limiter.on('threshold', () => {});
  },

  makeCalls: (calls: Call[]) => inLanes(calls, (call) => sleep(call.pauseMs).then(() => make(call))),

  /** Resolves once the store answers this process. */
  async reachStore() {
    await eventually(async () => {
      if ((await limiter.peek('nobody')).degraded) throw new Error(`No answer: ${logs.join('\n')}`);
    }, 60_000);
  },

  /** On a busy machine the store can miss a timeout during `flush`, which then gives up. So it is repeated. */
  async flush() {
    let flushes = 0;
    await eventually(async () => {
      flushes++;
      await limiter.flush();
      const [pending, { sent, failed }] = [pendingBudgetsOf(limiter), commands];
      if (pending > 0) throw new Error(JSON.stringify({ pending, flushes, sent, failed, logs }, null, 2));
    }, 60_000);
    return flushes;
  },

  report: () => ({
    standing: admitted.flatMap(({ client, costs }) =>
      Object.entries(costs).map(([policy, cost]) => ({ client, policy, cost })),
    ),
    unanswered: commands.unanswered(),
    sent: commands.sent,
    degraded,
    logs,
  }),

  /** Checks one client until it has been admitted `most` times, or is refused. Returns how often it was admitted. */
  async takeUpTo(most: number, policy: string) {
    let count = 0;
    await inLanes(Array.from({ length: LANES }), async () => {
      while (most-- > 0) {
        const decision = await limiter.consume('a', policy);
        if (decision.degraded) degraded++;
        if (!decision.allowed) return;
        count++;
        await turn();
      }
    });
    return count;
  },

  /** Makes one check for each of many clients, and returns the bytes that each of them added. Needs `--expose-gc`. */
  async admitMany(clients: number, keyLength: number) {
    const admit = async (from: number, to: number) => {
      for (let client = from; client < to; client++) {
        // A key from a header is a flat string, which `padEnd` alone does not give.
        const key = Buffer.from(String(client).padEnd(keyLength, 'k')).toString('latin1');
        const decision = await limiter.consume(key);
        if (!decision.allowed || !decision.degraded) throw new Error(JSON.stringify(decision));
        if (client % 1000 === 0) await turn();
      }
    };
    // These compile the code, which would otherwise be counted.
    await admit(-2000, 0);
    const [bytes, pending] = [bytesInUse(), pendingBudgetsOf(limiter)];
    await admit(0, clients);
    return { bytesEach: (bytesInUse() - bytes) / clients, pending: pendingBudgetsOf(limiter) - pending };
  },

  async close() {
    await limiter.close();
    await connection.close();
    // A later measurement of memory must not find this limiter.
    limiter = connection = commands = undefined!;
    return logs;
  },
};

export type LimiterStep = keyof typeof steps;

process.on('message', async ([step, ...args]: [LimiterStep, ...unknown[]]) => {
  try {
    process.send!({ value: await Reflect.apply(steps[step], steps, args) });
  } catch (error) {
    process.send!({ error: (error as Error).stack });
  }
});
process.on('disconnect', () => process.exit());
