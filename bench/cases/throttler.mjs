// Our storage for @nestjs/throttler beside the usual one for Redis: with Redis at work, and with it frozen.
import { NEST_LAB_STORAGE, OUR_STORAGE, roomyLimit } from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { race } from '../rounds.mjs';
import { against, figure, median, shown } from '../rows.mjs';
import { newPlace, whileFrozen } from '../servers.mjs';
import { SHARED_KEYS } from './peers.mjs';

const IN_FLIGHT = [1, 64];
const FROZEN_MS = 5000;

const speed = {
  name: 'throttler-redis',
  needs: ['redis'],
  async run(settings) {
    const field = { store: 'redis', keys: SHARED_KEYS, inFlight: IN_FLIGHT };
    const results = await race([OUR_STORAGE, NEST_LAB_STORAGE], field, settings);
    return IN_FLIGHT.map((count, index) => ({
      table: 'throttler',
      label: `Checks a second, ours / theirs: ${count} in flight`,
      ...against(results[index], OUR_STORAGE, NEST_LAB_STORAGE),
    }));
  },
};

const frozen = {
  name: 'throttler-frozen-redis',
  needs: ['redis'],
  async run({ scale }) {
    const start = async (contestant) =>
      startWorker('waits', { contestant, place: await newPlace('redis'), limit: roomyLimit(100) });
    const workers = await Promise.all([{ ...OUR_STORAGE, hasDefaults: true }, NEST_LAB_STORAGE].map(start));
    const callAll = (...call) => Promise.all(workers.map((worker) => worker.call(...call)));
    await whileFrozen('redis', () => callAll('send', FROZEN_MS * scale));
    const [ours, theirs] = await callAll('waits');

    const row = (about, summarise) => ({
      table: 'throttler',
      label: `Redis frozen: the ${about} wait`,
      figures: { value: figure([summarise(ours)], 'ms') },
      beside: `${shown(summarise(theirs))} ms`,
    });
    return [row('median', median), row('longest', (waits) => Math.max(...waits))];
  },
};

export const THROTTLER_CASES = [speed, frozen];
