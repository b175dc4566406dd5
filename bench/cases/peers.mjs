// The main table: every strategy against the faster of the peers.
import { everyStrategy, FLEXIBLE, HITLIMIT, ours } from '../contestants.mjs';
import { behindLatency } from '../relay.mjs';
import { race } from '../rounds.mjs';
import { againstFastest, atLeast } from '../rows.mjs';
import { STORE_TITLES, urlOf } from '../servers.mjs';

export const SHARED_KEYS = 2000;
export const MEMORY_FIELD = { store: 'memory', keys: 100_000, inFlight: [1] };

/** An exact log cannot be as long as one key needs. */
const ON_ONE_KEY = [
  ours('fixedWindow'),
  ours({ strategy: 'slidingWindow', resolutionSeconds: 60 }),
  ours('tokenBucket'),
];

/** `targets` has the least ratio, or null, for each number of checks in flight. */
function peersCase(store, variant, targets, setUp = {}) {
  const { about = '', contestants = everyStrategy(), latencyMs, ...field } = setUp;
  const inFlight = Object.keys(targets).map(Number);
  return {
    name: `${store}-${variant}`,
    needs: [store],
    async run(settings) {
      const relay = latencyMs && (await behindLatency(await urlOf(store), latencyMs, settings));
      const title = `${STORE_TITLES[store]}${relay ? ` +${relay.addedMs.toFixed(1)} ms` : ''}`;
      const peers = [FLEXIBLE, HITLIMIT];
      const wholeField = { store, keys: SHARED_KEYS, inFlight, url: relay?.url, ...field };
      const results = await race([...contestants, ...peers], wholeField, settings);
      return inFlight.map((count, index) => ({
        table: 'peers',
        label: `${title}, ${count}${about}`,
        target: atLeast(targets[count]),
        ...againstFastest(results[index], contestants, peers),
      }));
    },
  };
}

const memory = {
  name: 'memory-peers',
  needs: ['memory'],
  async run(settings) {
    const contestants = everyStrategy();
    const [rates] = await race([...contestants, FLEXIBLE], MEMORY_FIELD, settings);
    const { figures, beside } = againstFastest(rates, contestants, [FLEXIBLE]);
    const label = 'Memory, 1';
    return [
      { table: 'peers', label, target: atLeast(1.3), figures, beside: `${FLEXIBLE.library} ${beside}` },
    ];
  },
};

export const PEER_CASES = [
  memory,
  peersCase('redis', 'peers', { 1: 0.8, 64: 1.5 }),
  peersCase('redis', 'nodes', { 16: null }, { about: ' in each of 4 processes', processes: 4 }),
  peersCase('postgres', 'peers', { 1: 0.75, 64: 3 }),
  peersCase(
    'postgres',
    'undurable',
    { 1: 1.5 },
    { about: ', `durable: false`', contestants: everyStrategy({ storeOptions: { durable: false } }) },
  ),
  peersCase(
    'postgres',
    'hot',
    { 64: 15 },
    { about: ' on one key', contestants: ON_ONE_KEY, keys: 1, maxRequests: 1e7 },
  ),
  peersCase('postgres', 'latency', { 1: 0.9, 8: 0.9, 64: 4 }, { latencyMs: 1 }),
  peersCase('mariadb', 'peers', { 1: 1, 64: 4 }),
  peersCase('mongodb', 'peers', { 1: 0.8, 64: 2 }),
  peersCase('sqlite', 'peers', { 1: null, 64: null }),
];
