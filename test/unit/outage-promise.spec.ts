import fc from 'fast-check';
import { CommandSkippedError } from 'nestjs-rate-limits/limiter';
import { fail, fakeStore, hang, pass, startLimiter } from '../support/limiter.js';

const MAXIMUM = 8;
const CLIENTS = ['a', 'b'];
const delay = (ms: number) => () => new Promise((resolve) => setTimeout(resolve, ms));
const none = () => {};
const shed = () => Promise.reject(new CommandSkippedError('overload', 'too busy'));

/** What happens to a command on its way to the store, and to its reply. */
const FAULTS = {
  healthy: [none, none],
  slowRequests: [delay(70), none],
  slowReplies: [none, delay(130)],
  lateReplies: [none, delay(1400)],
  frozen: [hang, none],
  lostReplies: [none, hang],
  brokenAfterWriting: [none, fail],
  dead: [fail, none],
  overloaded: [shed, none],
};

const scenario = fc.record({
  strategy: fc.constantFrom('fixedWindow', 'slidingWindow', 'tokenBucket' as const),
  isBasic: fc.boolean(),
  steps: fc.array(
    fc.record({
      fault: fc.constantFrom('healthy', ...Object.keys(FAULTS)),
      node: fc.nat(2),
      client: fc.constantFrom(...CLIENTS),
      costs: fc.array(fc.constantFrom(1, 1, 2), { maxLength: 2 }),
      thenMs: fc.constantFrom(0, 0, 0, 30, 80, 300, 1100),
    }),
    { minLength: 25, maxLength: 25 },
  ),
});

/** Plays a scenario within one window, then heals the store. Gives what each node admitted of each client. */
async function play({ strategy, isBasic, steps }, nodeCount: number) {
  const { storage, link } = fakeStore({ isBasic });
  // The costs of the checks whose reply never comes. A write-back has a second charge, and is never among them.
  const unanswered = { a: 0, b: 0 };
  const execute = (command) => {
    const [{ client, cost, scope }, marker] = command.charges;
    const isCheck = command.kind === 'consume' && !marker && scope.includes('default');
    const count = (units: number) => isCheck && (unanswered[client] += units);
    count(cost);
    return storage.execute(command).then((result) => (count(-cost), result));
  };
  const options = { storage: { ...storage, execute }, strategy, maxRequests: MAXIMUM };
  const nodes = await Promise.all(Array.from({ length: nodeCount + 1 }, () => startLimiter(options)));
  const admitted = nodes.map(() => ({ a: 0, b: 0 }));
  for (const { fault, node, client, costs, thenMs } of steps) {
    [link.before, link.after] = FAULTS[fault];
    for (const cost of costs) {
      void nodes[node % nodeCount].limiter.consume(client, undefined, { cost }).then(({ allowed }) => {
        if (allowed) admitted[node % nodeCount][client] += cost;
      });
    }
    await pass(thenMs);
  }
  link.before = link.after = none;
  await pass(8000);
  const stored = { a: 0, b: 0 };
  for (const client of CLIENTS) stored[client] = (await nodes[nodeCount].limiter.peek(client)).used;
  await Promise.all(nodes.map(({ limiter }) => limiter.close()));
  jest.clearAllTimers();
  return { admitted, stored, unanswered };
}

beforeEach(() => jest.useFakeTimers());

describe("through freezes, lost replies, overload and recovery under 'local'", () => {
  it('one process admits no client more than its limit, and the store ends up with all of it', async () => {
    let filled = 0;
    const property = fc.asyncProperty(scenario, async (played) => {
      const { admitted, stored, unanswered } = await play(played, 1);
      for (const client of CLIENTS) {
        const units = admitted[0][client];
        expect(units).toBeLessThanOrEqual(MAXIMUM);
        expect(stored[client]).toBeGreaterThanOrEqual(units);
        // A basic store's bucket also keeps the cost of a check that was answered too late.
        if (!played.isBasic || played.strategy !== 'tokenBucket')
          expect(stored[client]).toBeLessThanOrEqual(units + unanswered[client]);
        if (units === MAXIMUM) filled++;
      }
    });
    await fc.assert(property, { seed: 13, numRuns: Number(process.env.TEST_RUNS ?? 80), endOnFailure: true });
    expect(filled).toBeGreaterThan(40);
  });

  it('so does each of three, which together admit at most three times the limit', async () => {
    const property = fc.asyncProperty(scenario, async (played) => {
      const { admitted } = await play(played, 3);
      expect(Math.max(...admitted.flatMap(Object.values))).toBeLessThanOrEqual(MAXIMUM);
    });
    await fc.assert(property, { seed: 13, numRuns: Number(process.env.TEST_RUNS ?? 30), endOnFailure: true });
  });
});
