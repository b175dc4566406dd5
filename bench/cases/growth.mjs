// Time and memory when there is more: ten times the keys, or a hundred times the entries in a log.
import { everyStrategy, ours } from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { enter, interleave, verifyAll } from '../rounds.mjs';
import { figure, ratio } from '../rows.mjs';
import { newPlace, STORE_TITLES } from '../servers.mjs';
import { dataSource } from '../subjects/clients.mjs';
import { oneAtATime } from './memory-size.mjs';
import { MEMORY_FIELD, SHARED_KEYS } from './peers.mjs';

const IDLE_ROWS_PER_KEY = 49;
const FAR_FUTURE_MS = 4e12;

/** A table of the numbers from 1 to `count`, in a column named `seq`. */
const NUMBERS = {
  postgres: (count) => `generate_series(1, ${count}) AS seq`,
  mariadb: (count) => `seq_1_to_${count}`,
};

/** Most rows of a real table belong to clients who are not checked just now. */
async function addIdleRows({ store, url, name }, count) {
  const database = await dataSource(store, url);
  await database.query(
    `INSERT INTO ${name} (store_key, format_version, spent, until_ms, purge_at_ms)
     SELECT md5(concat('idle:', seq)), 1, 1, ${FAR_FUTURE_MS}, ${FAR_FUTURE_MS}
     FROM ${NUMBERS[store](count)} ORDER BY 1`,
  );
  await database.query(`ANALYZE ${store === 'mariadb' ? 'TABLE' : ''} ${name}`);
  await database.destroy();
}

function keysCase(store) {
  const isMemory = store === 'memory';
  const usualKeys = isMemory ? MEMORY_FIELD.keys : SHARED_KEYS;
  const title = `${STORE_TITLES[store]}, ten times the keys`;
  const rows = [
    { label: `${title}: time`, target: { atMost: 2 } },
    // What a node keeps of 2,000 budgets on a shared store is too little to be the base of a ratio.
    isMemory
      ? { label: `${title}: memory`, target: { atMost: 10 } }
      : { label: `${title}: a node's memory for each further key` },
  ];

  async function measure(contestant, settings) {
    const enterWith = async (keys) => {
      const entrant = await enter(contestant, { store, keys, weighs: true }, settings);
      if (store in NUMBERS) await addIdleRows(entrant.place, keys * IDLE_ROWS_PER_KEY);
      return entrant;
    };
    const [manyKeys, fewKeys] = [10, 1].map((times) => times * usualKeys * settings.scale);
    const entrants = await Promise.all([manyKeys, fewKeys].map(enterWith));
    const [manyRates, fewRates] = await interleave(entrants, settings.rounds, isMemory ? 1 : 64);
    await verifyAll(entrants);
    const [manyBytes, fewBytes] = entrants.map(({ visitedBytes }) => visitedBytes);
    const bytesPerKey = (manyBytes - fewBytes) / (manyKeys - fewKeys);
    return [
      ratio(fewRates, manyRates),
      isMemory ? ratio([manyBytes], [fewBytes]) : figure([bytesPerKey], 'bytes'),
    ];
  }

  const contestants = isMemory ? everyStrategy() : [ours('tokenBucket')];
  return {
    name: `growth-keys-${store}`,
    needs: [store],
    run: (settings) => oneAtATime(contestants, rows, (contestant) => measure(contestant, settings)),
  };
}

const logCase = (store, atMost) => ({
  name: `growth-log-${store}`,
  needs: [store],
  async run({ rounds, roundMs, scale }) {
    const enterWith = async (entries) => {
      const { call } = await startWorker('full-log', { place: await newPlace(store), entries });
      await call('run', roundMs);
      return { measure: () => call('run', roundMs), verify: () => call('verify') };
    };
    const entrants = await Promise.all([10_000 * scale, 100].map(enterWith));
    const [longRates, shortRates] = await interleave(entrants, rounds);
    await verifyAll(entrants);
    const label = `${STORE_TITLES[store]}, a full log of 10,000 / 100: time`;
    const figures = { slidingWindow: ratio(shortRates, longRates) };
    return [{ table: 'growth', label, target: { atMost }, figures }];
  },
});

export const GROWTH_CASES = [
  keysCase('memory'),
  logCase('memory', 2),
  keysCase('redis'),
  logCase('redis', 2),
  logCase('sqlite', 10),
  // A large table slows its server, so it is the last thing that the server is used for.
  ...['postgres', 'mariadb'].flatMap((store) => [logCase(store, 10), keysCase(store)]),
];
