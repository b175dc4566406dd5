// What the memory store holds, and how it behaves when it is full or all expires.
import { everyStrategy, FLEXIBLE, ours, roomyLimit, THROTTLER } from '../contestants.mjs';
import { startWorker, stopWorkers } from '../processes.mjs';
import { interleave, verifyAll } from '../rounds.mjs';
import { byStrategy, figure, ratio, shown } from '../rows.mjs';

/** The sweeper looks once a second, and rests between its slices. */
const SWEEP_WAIT_MS = 5000;
const NO_STALL = { atMost: 10 };

/** A memory store that holds so many clients. */
async function filled(contestant, keys, maxKeys) {
  const worker = await startWorker('heap', { contestant, limit: roomyLimit(), maxKeys });
  await worker.call('add', keys - 1);
  await worker.call('verify');
  return worker;
}

/** Measures each contestant with no other's processes about. `measure` gives a figure for each of `rows`. */
export async function oneAtATime(contestants, rows, measure) {
  const measured = [];
  for (const contestant of contestants) {
    measured.push(await measure(contestant));
    await stopWorkers();
  }
  return rows.map((row, position) => ({
    table: 'growth',
    ...row,
    figures: byStrategy(contestants, (_, index) => measured[index][position]),
  }));
}

const bytes = {
  name: 'memory-bytes',
  needs: ['memory'],
  async run({ scale }) {
    const keys = 100_000 * scale;
    const weigh = async (contestant) => (await (await filled(contestant, keys)).call('bytes')) / keys;
    const [fixedWindow, slidingWindow, tokenBucket, flexible, throttler] = await Promise.all(
      [...everyStrategy(), FLEXIBLE, THROTTLER].map(weigh),
    );
    return [
      {
        table: 'growth',
        label: 'Memory: a budget and its key',
        target: { atMost: 120 },
        figures: { fixedWindow: figure([fixedWindow], 'bytes'), tokenBucket: figure([tokenBucket], 'bytes') },
        beside: `${FLEXIBLE.library} ${shown(flexible)}, ${THROTTLER.library} ${shown(throttler)}`,
      },
      {
        table: 'growth',
        label: 'Memory: a log of one entry and its key',
        figures: { slidingWindow: figure([slidingWindow], 'bytes') },
      },
    ];
  },
};

const full = {
  name: 'growth-full',
  needs: ['memory'],
  run: ({ rounds, roundMs, scale }) =>
    oneAtATime(
      [ours('fixedWindow'), ours('slidingWindow')],
      [
        { label: 'New keys at a `maxKeys` of 1,000,000 / 100,000: time', target: { atMost: 2 } },
        { label: 'That flood: memory after / before', target: { atMost: 1.5 } },
        { label: 'That flood: longest turn of the event loop', target: NO_STALL },
        { label: '1,000,000 keys expire: longest turn of the event loop', target: NO_STALL },
        { label: '1,000,000 keys expire: memory still held', target: { atMost: 5 } },
      ],
      async (contestant) => {
        const sizes = [1_000_000 * scale, 100_000 * scale];
        const workers = await Promise.all(sizes.map((keys) => filled(contestant, keys, keys)));
        const [{ call }] = workers;
        const fullBytes = await call('bytes');
        const entrants = workers.map((worker) => ({
          measure: () => worker.call('flood', roundMs),
          verify: () => worker.call('verify'),
        }));
        const [largeRates, smallRates] = await interleave(entrants, rounds);
        await verifyAll(entrants);
        return [
          ratio(smallRates, largeRates),
          ratio([await call('bytes')], [fullBytes]),
          figure([await call('longestTurnInFlood', 5 * roundMs)], 'ms'),
          figure([await call('longestTurnInSweep', SWEEP_WAIT_MS * scale)], 'ms'),
          figure([(100 * Math.max(0, await call('bytes'))) / fullBytes], '%'),
        ];
      },
    ),
};

export const MEMORY_SIZE_CASES = [bytes, full];
