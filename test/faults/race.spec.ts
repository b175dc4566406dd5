import type { ChildProcess } from 'node:child_process';
import { describeSharedEngines, type Place } from '../support/engines.js';
import type { Step } from './node-process.js';
import { ask, forkNode } from './nodes.js';

const HOUR_MS = 3_600_000;
const SKEWS_MS = [-9 * HOUR_MS, -3 * HOUR_MS, 3 * HOUR_MS, 9 * HOUR_MS];
const CLIENTS = ['a', 'b', 'c', 'd'];
const LIMIT = 30;

const countTo = (length: number) => Array.from({ length }, (_, index) => index);

/** Shorter than the gaps between the nodes' clocks, and with no fixed window ending in the next ten minutes. */
function quietWindowSeconds(): number {
  let seconds = 4 * 3600;
  while (seconds - ((Date.now() / 1000) % seconds) < 600) seconds++;
  return seconds;
}

let nodes: ChildProcess[];

/** Waits for every node even if one fails, so that no answer is left over for the next step. */
async function askAll(step: Step, argsFor: (index: number) => unknown[] = () => []) {
  const answers = nodes.map((node, index) => ask(node, step, ...argsFor(index)));
  await Promise.allSettled(answers);
  return (await Promise.all(answers)).flat();
}

/** Starts the nodes together, and lets each try to take the whole of every client's budget. */
async function race(place: Place, limitsFor: (index: number) => unknown) {
  // SQLite has no server, so its processes share a machine and a clock.
  await askAll('connect', (index) => [place, /sqlite/i.test(place.target) ? 0 : SKEWS_MS[index]]);
  await askAll('start');
  const decisions = await askAll('check', (index) => {
    // Each node meets the keys in another order, which is what would deadlock.
    const order = [...CLIENTS.slice(index), ...CLIENTS.slice(0, index)];
    return ['consume', countTo(LIMIT).flatMap(() => order), limitsFor(index)];
  });
  expect(await askAll('complaints')).toEqual([]);
  expect(decisions.filter(({ degraded }) => degraded)).toEqual([]);
  expect(decisions).toHaveLength(nodes.length * CLIENTS.length * LIMIT);
  return decisions;
}

/** Each unit was given out once: the admitted requests saw every value of `remaining`, and none twice. */
function expectExactlyTheLimit(decisions: any[]) {
  for (const name of CLIENTS) {
    const admitted = decisions.filter(({ client, allowed }) => client === name && allowed);
    expect(admitted.map(({ remaining }) => remaining).sort((a, b) => a - b)).toEqual(countTo(LIMIT));
  }
}

describe('four processes racing from a missing table', () => {
  beforeAll(() => {
    nodes = SKEWS_MS.map(forkNode);
  });
  afterEach(() => askAll('stop'));

  describeSharedEngines((place) => {
    it.each(['fixedWindow', 'slidingWindow', 'tokenBucket'])(
      'admit exactly the limit of a %s',
      async (strategy) => {
        const policy = { strategy, maxRequests: LIMIT, windowSeconds: quietWindowSeconds() };

        const decisions = await race(place(), () => policy);

        expectExactlyTheLimit(decisions);
        const longestWaitMs = Math.max(...decisions.map(({ retryAfterMs }) => retryAfterMs));
        expect(longestWaitMs).toBeLessThanOrEqual(policy.windowSeconds * 1000);
      },
    );

    it('charge two limits together or not at all, in whichever order they are listed', async () => {
      const windowSeconds = quietWindowSeconds();
      const tight = { strategy: 'tokenBucket', maxRequests: LIMIT, windowSeconds };
      const loose = { strategy: 'fixedWindow', maxRequests: LIMIT + 7, windowSeconds };

      expectExactlyTheLimit(await race(place(), (index) => (index % 2 ? [tight, loose] : [loose, tight])));

      const left = await ask(nodes[0], 'check', 'peek', CLIENTS, loose);
      expect(left).toMatchObject(CLIENTS.map(() => ({ remaining: 7, degraded: false })));
    });
  });
});
