import { startWorker } from '../processes.mjs';
import { interleave } from '../rounds.mjs';
import { growthRow } from '../rows.mjs';
import { newPlace, STORE_TITLES } from '../servers.mjs';

const MOST_GROWTH = { memory: 2, redis: 2, postgres: 10, mariadb: 10, sqlite: 10 };

export const FULL_LOG_CASES = Object.entries(MOST_GROWTH).map(([store, atMost]) => ({
  name: `growth-log-${store}`,
  title: `${STORE_TITLES[store]}, a full sliding log of 10,000 against one of 100`,
  needs: store,
  async run({ rounds, roundMs, scale }) {
    const entrants = [];
    for (const entries of [10_000 * scale, 100]) {
      const { call } = await startWorker('full-log', { place: await newPlace(store), entries });
      await call('run', roundMs);
      entrants.push({ measure: () => call('run', roundMs), verify: () => call('verify') });
    }
    return [growthRow('time per check', ...(await interleave(entrants, rounds)), atMost)];
  },
}));
