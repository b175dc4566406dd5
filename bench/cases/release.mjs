// The working tree against the last release, each strategy against itself.
import { everyStrategy, ours } from '../contestants.mjs';
import { enter, race, raceEntrants } from '../rounds.mjs';
import { atLeast, byStrategy, ratio } from '../rows.mjs';
import { RELEASE_HISTORY, released, STORE_TITLES } from '../servers.mjs';
import { sum } from '../sum.mjs';
import { raceApps } from './http.mjs';
import { MEMORY_FIELD, SHARED_KEYS } from './peers.mjs';

/** The keys of one process's turn, by the checks in flight. Four turns last about as long as a round. */
const TURN_KEYS = { 1: 40, 64: 640 };

/** `raceAll` gives a map of rates for each label. */
function releaseCase(name, need, contestants, labels, least, raceAll) {
  return {
    name: `release-${name}`,
    needs: [need, RELEASE_HISTORY],
    async run(settings) {
      const old = contestants.map(released);
      const results = await raceAll([...contestants, ...old], settings);
      return results.map((rates, load) => ({
        table: 'release',
        label: labels[load],
        target: atLeast(least),
        figures: byStrategy(contestants, (each, index) => ratio(rates.get(each), rates.get(old[index]))),
      }));
    },
  };
}

/** Four processes go over the same keys one after another, so none finds a budget as it left it. */
async function enterInTurns(contestant, store, settings) {
  const keysOf = (inFlight) => Math.ceil(TURN_KEYS[inFlight] * settings.scale);
  const { workers, verify } = await enter(contestant, { store, keys: keysOf(64), processes: 4 }, settings);
  async function measure(inFlight) {
    const secondsPerCheck = [];
    for (const { call } of workers)
      secondsPerCheck.push(1 / (await call('pass', inFlight, keysOf(inFlight))));
    return workers.length / sum(secondsPerCheck);
  }
  return { measure, verify };
}

function turnsCase(store) {
  const inFlight = Object.keys(TURN_KEYS).map(Number);
  const labels = inFlight.map((count) => `${STORE_TITLES[store]}, ${count}, 4 processes in turn`);
  const contestants = [ours('fixedWindow'), ours('tokenBucket')];
  return releaseCase(store, store, contestants, labels, 1, async (everyone, settings) => {
    const entrants = await Promise.all(everyone.map((each) => enterInTurns(each, store, settings)));
    return raceEntrants(everyone, entrants, inFlight, settings.rounds);
  });
}

export const RELEASE_CASES = [
  releaseCase('memory', 'memory', everyStrategy(), ['Memory, 1'], 1, (everyone, settings) =>
    race(everyone, MEMORY_FIELD, settings),
  ),
  releaseCase('fastify', 'wrk', [ours('fixedWindow')], ['HTTP on Fastify'], 1, (everyone, settings) =>
    raceApps(everyone, {}, settings),
  ),
  releaseCase(
    'redis',
    'redis',
    [ours('fixedWindow')],
    ['Redis, 1', 'Redis, 64'],
    0.95,
    (everyone, settings) =>
      race(everyone, { store: 'redis', keys: SHARED_KEYS, inFlight: [1, 64] }, settings),
  ),
  turnsCase('postgres'),
  turnsCase('mariadb'),
];
