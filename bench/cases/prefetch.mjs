// Busy clients under `prefetch`: against rate-limiter-flexible, and one cap that eight processes share.
import assert from 'node:assert/strict';
import { FLEXIBLE, ours, roomyLimit } from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { behindLatency } from '../relay.mjs';
import { race } from '../rounds.mjs';
import { againstFastest, atLeast, byStrategy, figure, median, shown } from '../rows.mjs';
import { newPlace, STORE_TITLES, urlOf } from '../servers.mjs';
import { raceApps } from './http.mjs';

const CONTESTANTS = ['fixedWindow', 'tokenBucket'].map((strategy) => ours({ strategy, prefetch: 100 }));
const EVERYONE = [...CONTESTANTS, FLEXIBLE];
/** More than a key can get in a run. */
const MAX_REQUESTS = 1e7;

const CAP = { units: 6000, processes: 8, perSecond: 2000, latencyMs: 20 };
/** A sixth more requests are sent than the cap admits. */
const OVERSHOOT = 7 / 6;

const rowOf = (label, rates, least) => ({
  table: 'prefetch',
  label,
  target: atLeast(least),
  ...againstFastest(rates, CONTESTANTS, [FLEXIBLE]),
});

const checksCase = (store, inFlight, keys, least) => ({
  name: `prefetch-${inFlight}-${store}`,
  needs: [store],
  async run(settings) {
    const field = { store, keys, inFlight: [inFlight], maxRequests: MAX_REQUESTS };
    const [rates] = await race(EVERYONE, field, settings);
    return [rowOf(`${STORE_TITLES[store]}, ${inFlight} in flight on ${keys} keys`, rates, least)];
  },
});

const requestsCase = (store) => ({
  name: `prefetch-requests-${store}`,
  needs: [store, 'wrk'],
  async run(settings) {
    const { url, addedMs } = await behindLatency(await urlOf(store), 1, settings);
    const field = { store, url, clients: 10, connections: [1], maxRequests: MAX_REQUESTS };
    const [rates] = await raceApps(EVERYONE, field, settings);
    const title = `${STORE_TITLES[store]} +${addedMs.toFixed(1)} ms`;
    return [rowOf(`${title}, whole requests of 10 clients on one connection`, rates, 5)];
  },
});

/** Gives the wait of each admitted request. It fails unless the store holds exactly those after `close()`. */
async function spendCap(contestant, store, url, { units, processes }) {
  const options = { contestant, place: await newPlace(store, url), limit: roomyLimit(units) };
  const start = () => startWorker('cap', options);
  const observer = await start();
  const workers = await Promise.all(Array.from({ length: processes }, start));
  const share = [CAP.perSecond / processes, Math.round((units * OVERSHOOT) / processes)];
  const waits = (await Promise.all(workers.map(({ call }) => call('send', ...share)))).flat();
  await Promise.all(workers.map(({ call }) => call('close')));
  assert(waits.length <= units, `${waits.length} requests were admitted under a cap of ${units}.`);
  assert.equal(await observer.call('spent'), waits.length, 'The store disagrees with what was admitted.');
  await Promise.all([observer, ...workers].map(({ stop }) => stop()));
  return waits;
}

const capCase = (store) => ({
  name: `prefetch-cap-${store}`,
  needs: [store],
  async run(settings) {
    const units = CAP.units * settings.scale;
    const size = { units, processes: Math.max(2, Math.round(CAP.processes * settings.scale)) };
    const { url } = await behindLatency(await urlOf(store), CAP.latencyMs, settings);
    const waits = [];
    for (const contestant of CONTESTANTS) waits.push(await spendCap(contestant, store, url, size));
    const plainWaits = await spendCap(ours('fixedWindow'), store, url, size);
    const row = (about, target, summarise, unit) => ({
      table: 'cap',
      label: `${STORE_TITLES[store]}: ${about}`,
      target,
      figures: byStrategy(CONTESTANTS, (_, index) => figure([summarise(waits[index])], unit)),
      beside: `${shown(summarise(plainWaits))} ${unit}`,
    });
    return [
      row('median wait', { atMost: 2 }, median, 'ms'),
      row('left unspent', { atMost: units / 100 }, ({ length }) => units - length, 'units'),
    ];
  },
});

export const PREFETCH_CASES = [
  checksCase('redis', 1, 10, 20),
  checksCase('redis', 64, 100, 10),
  requestsCase('redis'),
  checksCase('postgres', 1, 10, 50),
  checksCase('postgres', 64, 100, 50),
  requestsCase('postgres'),
  capCase('redis'),
  capCase('postgres'),
];
