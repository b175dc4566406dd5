// Four processes make a seeded mix of calls while their connections fail. The drift is what the store then holds,
// less what they admitted. TEST_DRIFT_CALLS=10000 makes a long run and prints its figures. TEST_DRIFT_SEED varies it.
import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import type { Place } from '../support/engines.js';
import { eventually } from '../support/eventually.js';
import { startLimiter } from '../support/limiter.js';
import { type Relay, startRelay } from '../support/relay.js';
import type { Call } from './limiter-process.js';
import { ask, forkLimiter } from './nodes.js';
import { connectTo, describeEachServer, times } from './rig.js';
import type { Unanswered } from './watch.js';

const CALLS = Number(process.env.TEST_DRIFT_CALLS ?? 1000);
const SEED = Number(process.env.TEST_DRIFT_SEED ?? 1);
const NODES = 4;
/** Each round has one fault, and this many calls from each process. */
const CALLS_PER_ROUND = 50;
const ROUNDS = Math.ceil(CALLS / NODES / CALLS_PER_ROUND);
/** The processes' `storeTimeoutMs`. A fault lasts up to three times as long. */
const TIMEOUT_MS = Number(process.env.TEST_DRIFT_TIMEOUT_MS ?? 500);

/** Nothing of so long a window lapses during a run, and a bucket needs over an hour to refill one token. */
const YEAR = { maxRequests: 5000, windowSeconds: 366 * 86_400 };
const POLICIES = {
  fixed: { ...YEAR, strategy: 'fixedWindow' },
  sliding: { ...YEAR, strategy: 'slidingWindow' },
  bucket: { ...YEAR, strategy: 'tokenBucket' },
  monthly: { maxRequests: 5000, period: 'month', anchor: Date.now() - 86_400_000 },
  places: { strategy: 'concurrency', maxRequests: 40, leaseSeconds: 3600 },
} as const;
/** A long run has more clients, so that most budgets have no unanswered command, and must be exact. */
const CLIENTS = times(Math.ceil(CALLS / 50), (index) => `client-${index}`);

const weighted = <T>(weight: number, value: T) => ({ weight, arbitrary: fc.constant(value) });
const anyCall: fc.Arbitrary<Call> = fc.record({
  action: fc.oneof(
    weighted(6, 'consume' as const),
    ...(['refund', 'settleLower', 'settleHigher', 'release'] as const).map((action) => weighted(1, action)),
  ),
  // The first client is busy, so that the processes meet on its budgets.
  client: fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...CLIENTS) }, weighted(1, CLIENTS[0])),
  policies: fc.shuffledSubarray(Object.keys(POLICIES), { minLength: 1, maxLength: 3 }),
  cost: fc.integer({ min: 1, max: 5 }),
  pick: fc.nat(999),
  pauseMs: fc.nat(80),
});
const anyRound = fc.record({
  calls: fc.array(anyCall, { minLength: NODES * CALLS_PER_ROUND, maxLength: NODES * CALLS_PER_ROUND }),
  victims: fc.subarray(times(NODES, Number), { minLength: 1 }),
  /** The fault begins as this request passes a victim's relay, so that something is on the wire. */
  atRequest: fc.integer({ min: 1, max: 20 }),
  lastsMs: fc.integer({ min: 50, max: 3 * TIMEOUT_MS }),
  /** Otherwise the round's fault may meet the recovery from the last one. */
  startsHealthy: fc.boolean(),
});

type Fault = (relay: Relay, lastsMs: number) => Promise<unknown>;

/** TCP cannot skip bytes, so a connection that has lost some is broken afterwards. */
const losing =
  (what: 'losesRequests' | 'losesReplies'): Fault =>
  async (relay, lastsMs) => {
    relay[what] = true;
    await sleep(lastsMs);
    relay.cut();
    relay[what] = false;
  };

const FAULTS: Fault[] = [
  losing('losesReplies'),
  (relay, lastsMs) => (relay.freeze(), sleep(lastsMs).then(relay.thaw)),
  (relay, lastsMs) => relay.close().then(() => sleep(lastsMs).then(relay.reopen)),
  losing('losesRequests'),
  async (relay) => relay.cut(),
];

/** Starts `fault` at a relay's nth request from now, or when `calls` has ended with fewer. */
function atRequest(relay: Relay, nth: number, calls: Promise<unknown>, fault: () => Promise<unknown>) {
  return new Promise((resolve) => {
    let hasBegun = false;
    const begin = () => hasBegun || ((hasBegun = true), resolve(fault()));
    relay.onRequest = () => --nth === 0 && begin();
    calls.then(begin, begin);
  });
}

const sum = (amounts: number[]) => amounts.reduce((total, amount) => total + amount, 0);

/** Whether some of these costs add up to exactly the drift. */
const explains = (costs: number[], drift: number) =>
  costs
    .reduce((sums, cost) => new Set([...sums].flatMap((each) => [each, each + cost])), new Set([0]))
    .has(drift);

/** Each budget as the store has it, beside what the processes say of it. */
async function compareWithStore(place: Place, reports: any[]) {
  const storage = (await connectTo(place)).store;
  const options = { storage, policies: POLICIES, storeTimeoutMs: 30_000, clock: undefined };
  const { limiter } = await startLimiter(options);
  const standing = reports.flatMap((report) => report.standing);
  const unanswered: Unanswered[] = reports.flatMap((report) => report.unanswered);
  const budgets = CLIENTS.flatMap((client) => Object.keys(POLICIES).map((policy) => ({ client, policy })));
  const compared = budgets.map(async ({ client, policy }) => {
    const isOnBudget = (each: Unanswered) => each.client === client && each.policy === policy;
    const used = await eventually(async () => {
      const decision = await limiter.peek(client, policy);
      expect(decision.degraded).toBe(false);
      return decision.used!;
    });
    const admitted = sum(standing.filter(isOnBudget).map(({ cost }) => cost));
    // A place has a name, so even an unanswered command leaves it exact.
    const excuses = policy === 'places' ? [] : unanswered.filter(isOnBudget);
    return { client, policy, admitted, drift: used - admitted, excuses };
  });
  return Promise.all(compared).finally(() => limiter.close());
}

let nodes: ChildProcess[] | undefined;
const askAll = (...message: [Parameters<typeof ask>[1]]) =>
  Promise.all(nodes!.map((node) => ask(node, ...message)));

jest.setTimeout(120_000 + 30_000 * ROUNDS);

describeEachServer(({ target, server, place }) => {
  let relays: Relay[] = [];
  afterEach(() => Promise.all(relays.map((relay) => relay.close())));

  it("holds what was admitted, but for callers' commands that were never answered", async () => {
    const shared = place();
    nodes ??= times(NODES, () => forkLimiter());
    relays = await Promise.all(nodes.map(() => startRelay(shared.url)));
    const options = { policies: POLICIES, storeTimeoutMs: TIMEOUT_MS };
    await Promise.all(nodes.map((node, i) => ask(node, 'open', { ...shared, url: relays[i].url }, options)));

    const rounds = fc.sample(anyRound, { seed: SEED, numRuns: ROUNDS, unbiased: true });
    for (const [index, round] of rounds.entries()) {
      if (index === 0 || round.startsHealthy) await askAll('reachStore');
      const calls = Promise.all(
        nodes.map((node) => ask(node, 'makeCalls', round.calls.splice(0, CALLS_PER_ROUND))),
      );
      const fault = FAULTS[index % FAULTS.length];
      const restarts = target === 'postgres' && index % 10 === 4;
      const faults = (restarts ? [0] : round.victims).map((i) =>
        atRequest(relays[i], round.atRequest, calls, () =>
          restarts ? server().restart() : fault(relays[i], round.lastsMs),
        ),
      );
      await Promise.all([calls, ...faults]);
    }
    await askAll('reachStore');
    const flushes = await askAll('flush');
    const reports = await askAll('report');
    const budgets = await compareWithStore(shared, reports);
    const logs = (await askAll('close')).flat();

    const excuses = budgets.flatMap(({ excuses }) => excuses);
    const figures = {
      target,
      calls: ROUNDS * NODES * CALLS_PER_ROUND,
      faults: ROUNDS,
      degradedChecks: sum(reports.map(({ degraded }) => degraded)),
      writeBackCommands: sum(reports.map(({ sent }) => sent['write-back'] ?? 0)),
      admittedUnits: sum(budgets.map(({ admitted }) => admitted)),
      drift: sum(budgets.map(({ drift }) => drift)),
      budgets: budgets.length,
      budgetsThatDrifted: budgets.filter(({ drift }) => drift !== 0).length,
      unansweredCommands: sum(
        reports.map(({ unanswered }) => new Set(unanswered.map(({ command }) => command)).size),
      ),
      unansweredUnits: sum(excuses.map(({ cost }) => cost)),
      errors: [...new Set(excuses.map(({ error }) => error))],
      flushes,
    };
    if (process.env.TEST_DRIFT_CALLS) process.stdout.write(`${JSON.stringify(figures)}\n`);

    const costsOf = (charges: Unanswered[]) => charges.map(({ cost }) => cost);
    expect(budgets.filter(({ excuses, drift }) => !explains(costsOf(excuses), drift))).toEqual([]);
    expect(logs.filter((line) => line.includes('never reached'))).toEqual([]);
    expect(figures.writeBackCommands).toBeGreaterThan(0);
  });
});
