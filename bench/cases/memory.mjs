import { roomyLimit, STRATEGIES, TITLES } from '../contestants.mjs';
import { startWorker, stopWorkers } from '../processes.mjs';
import { enter, interleave, race } from '../rounds.mjs';
import { growthRow, ratioRow, row, speedRow } from '../rows.mjs';

const SIZES = [1_000_000, 100_000];
const EVERYONE = [...STRATEGIES, 'flexible', 'throttler'];
/** The sweeper looks once a second, and rests between its slices. */
const SWEEP_WAIT_MS = 5000;
/** Tables double as they grow, so linear is not quite the same bytes per key at every size. */
const LINEAR = { atMost: 1.5 };
const NO_STALL = { atMost: 10 };

/** A memory store that holds so many clients. */
async function filled(contestant, keys, maxKeys) {
  const worker = await startWorker('heap', { contestant, limit: roomyLimit(), maxKeys });
  await worker.call('add', keys - 1);
  await worker.call('verify');
  return worker;
}

/** The rows of each strategy, measured with no other's processes about. */
async function forEachStrategy(measure) {
  const rows = [];
  for (const strategy of STRATEGIES) {
    for (const each of await measure(strategy))
      rows.push({ ...each, label: `${TITLES[strategy]}: ${each.label}` });
    await stopWorkers();
  }
  return rows;
}

const speed = {
  name: 'memory-speed',
  title: 'Memory, 100,000 keys',
  async run(settings) {
    const load = { keys: 100_000 * settings.scale, inFlight: 1, maxRequests: 100_000 };
    const samples = await race([...EVERYONE, 'unprefixed'], 'memory', load, settings);
    return [
      speedRow(samples, 'fixedWindow', 'flexible', 1.5),
      speedRow(samples, 'tokenBucket', 'flexible', 1.5),
      speedRow(samples, 'slidingWindow', 'throttler', 2),
      speedRow(samples, 'slidingWindow', 'flexible'),
      ...STRATEGIES.map((strategy) => speedRow(samples, strategy, 'unprefixed')),
    ];
  },
};

const bytes = {
  name: 'memory-bytes',
  title: 'Memory per key, the key included, at 100,000 keys',
  run({ scale }) {
    const keys = 100_000 * scale;
    return Promise.all(
      EVERYONE.map(async (contestant) => {
        const worker = await filled(contestant, keys);
        const target = ['fixedWindow', 'tokenBucket'].includes(contestant) ? { atMost: 150 } : undefined;
        return row(TITLES[contestant], [(await worker.call('bytes')) / keys], 'bytes', target);
      }),
    );
  },
};

const manyKeys = {
  name: 'growth-keys',
  title: 'Memory, 1,000,000 keys against 100,000',
  run: (settings) =>
    forEachStrategy(async (strategy) => {
      const load = (keys) => ({ keys: keys * settings.scale, inFlight: 1, maxRequests: 100_000 });
      const entrants = await Promise.all(
        SIZES.map((keys) => enter(strategy, 'memory', load(keys), settings)),
      );
      return [growthRow('time per check', ...(await interleave(entrants, settings.rounds)), 2)];
    }),
};

const expiry = {
  name: 'growth-expiry',
  title: 'Memory, 1,000,000 keys that all expire',
  run: ({ repeats, scale }) =>
    forEachStrategy(async (strategy) => {
      const [large, small] = SIZES.map((keys) => keys * scale);
      const samples = { small: [], large: [], turnMs: [], kept: [] };
      for (let i = 0; i < repeats; i++) {
        const worker = await filled(strategy, small);
        samples.small.push((await worker.call('bytes')) / small);
        await worker.call('add', large - small);
        const fullBytes = await worker.call('bytes');
        samples.large.push(fullBytes / large);
        samples.turnMs.push(await worker.call('longestTurnInSweep', SWEEP_WAIT_MS));
        samples.kept.push((100 * Math.max(0, await worker.call('bytes'))) / fullBytes);
        await stopWorkers();
      }
      return [
        ratioRow('bytes per key against 100,000 keys', samples.large, samples.small, 'bytes', LINEAR),
        row('memory still held after the sweep', samples.kept, '%', { atMost: 5 }),
        row('longest turn of the event loop', samples.turnMs, 'ms', NO_STALL),
      ];
    }),
};

const flood = {
  name: 'growth-flood',
  title: 'Memory at a maxKeys of 1,000,000 against 100,000, flooded with new keys',
  run: ({ rounds, roundMs, repeats, scale }) =>
    forEachStrategy(async (strategy) => {
      const workers = await Promise.all(SIZES.map((keys) => filled(strategy, keys * scale, keys * scale)));
      const [large] = workers;
      const fullBytes = await large.call('bytes');
      const entrants = workers.map(({ call }) => ({
        measure: () => call('flood', roundMs),
        verify: () => call('verify'),
      }));
      const samples = await interleave(entrants, rounds);
      const turnsMs = [];
      for (let i = 0; i < repeats; i++) turnsMs.push(await large.call('longestTurnInFlood', 2 * roundMs));
      return [
        growthRow('time per check', ...samples, 2),
        ratioRow(
          'memory after the flood against before',
          [(await large.call('bytes')) / 1e6],
          [fullBytes / 1e6],
          'MB',
          LINEAR,
        ),
        row('longest turn of the event loop', turnsMs, 'ms', NO_STALL),
      ];
    }),
};

export const MEMORY_CASES = [speed, bytes];
export const MEMORY_GROWTH_CASES = [manyKeys, expiry, flood];
