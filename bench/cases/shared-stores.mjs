import { STRATEGIES } from '../contestants.mjs';
import { race } from '../rounds.mjs';
import { latencyRow, speedRow } from '../rows.mjs';
import { STORE_TITLES } from '../servers.mjs';

const LOADS = {
  64: { title: '64 in flight, 10,000 keys', inFlight: 64, keys: 10_000 },
  1: { title: 'one in flight, 10,000 keys', inFlight: 1, keys: 10_000 },
  // A sliding log cannot be as long as this key needs.
  hot: {
    title: '64 in flight, one key',
    inFlight: 64,
    keys: 1,
    maxRequests: 1e7,
    strategies: ['fixedWindow', 'tokenBucket'],
  },
  nodes: {
    title: 'four processes with 16 in flight each, 10,000 keys',
    inFlight: 16,
    keys: 10_000,
    processes: 4,
  },
};

const forAll = (ratio) => Object.fromEntries(STRATEGIES.map((strategy) => [strategy, ratio]));

/** `targets` holds each strategy's least ratio to rate-limiter-flexible, and the most for `p99`. */
function storeCase(store, loadName, targets = {}) {
  const { title, strategies = STRATEGIES, ...load } = LOADS[loadName];
  return {
    name: `${store}-${loadName}`,
    title: `${STORE_TITLES[store]}, ${title}`,
    needs: store,
    async run(settings) {
      const keys = Math.ceil(load.keys * settings.scale);
      const samples = await race([...strategies, 'flexible'], store, { ...load, keys }, settings);
      return [
        ...strategies.map((strategy) => speedRow(samples, strategy, 'flexible', targets[strategy])),
        ...(targets.p99
          ? strategies.map((strategy) => latencyRow(samples, strategy, 'flexible', targets.p99))
          : []),
      ];
    },
  };
}

export const SHARED_STORE_CASES = [
  storeCase('redis', 64, forAll(2)),
  storeCase('redis', 1, forAll(0.8)),
  storeCase('redis', 'nodes'),
  ...['postgres', 'mariadb'].flatMap((store) => [
    storeCase(store, 64, { ...forAll(5), p99: 1 }),
    storeCase(store, 'hot', forAll(10)),
    storeCase(store, 1, { fixedWindow: 0.8 }),
    storeCase(store, 'nodes'),
  ]),
  storeCase('sqlite', 64),
  storeCase('sqlite', 1),
];
