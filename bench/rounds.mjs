import assert from 'node:assert/strict';
import { refilledSince, roomyLimit } from './contestants.mjs';
import { startWorker } from './processes.mjs';
import { newPlace } from './servers.mjs';
import { sum } from './sum.mjs';

const KEYS_TO_COUNT = 20;
const BUSY = 64;

/** Gives each entrant's samples. They take turns in a rotating order, so that drift falls on all alike. */
export async function interleave(entrants, rounds, ...load) {
  const samples = entrants.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < entrants.length; turn++) {
      const index = (round + turn) % entrants.length;
      samples[index].push(await entrants[index].measure(...load));
    }
  }
  return samples;
}

export async function verifyAll(entrants) {
  for (const entrant of entrants) await entrant.verify();
}

/**
 * A contestant that checks `keys` clients in turn, from one process or several on one store. Before it
 * is timed, it has seen every key and warmed up. `measure` gives checks a second.
 * With `weighs`, `visitedBytes` is the memory that one check on each key left in the process.
 */
export async function enter(contestant, field, { roundMs, warmUpChecks }) {
  const { store, url, keys, processes = 1, maxRequests, weighs } = field;
  const sinceMs = Date.now();
  const limit = roomyLimit(maxRequests);
  const place = await newPlace(store, url);
  const start = (index) =>
    startWorker('checks', {
      contestant,
      place,
      limit,
      keys,
      weighs,
      startAt: Math.floor((keys * index) / processes),
    });
  // The first creates the table, which not every peer can do from several processes at once.
  const first = await start(0);
  await first.call('visitAll');
  const visitedBytes = weighs && (await first.call('bytes'));
  const others = await Promise.all(Array.from({ length: processes - 1 }, (_, index) => start(index + 1)));
  const workers = [first, ...others];
  const everyWorker = async (...call) =>
    sum(await Promise.all(workers.map((worker) => worker.call(...call))));

  async function measure(inFlight) {
    await everyWorker('run', inFlight, roundMs / 8); // It has been idle, and its caches are cold.
    return everyWorker('run', inFlight, roundMs);
  }

  async function verify() {
    const count = Math.min(keys, KEYS_TO_COUNT);
    for (let i = 0; i < count; i++) {
      const position = Math.floor((keys * i) / count);
      const due = await everyWorker('due', position);
      const spent = await first.call('spent', position);
      const isRight = spent <= due && spent >= due - refilledSince(sinceMs, contestant, limit);
      assert(
        isRight,
        `${JSON.stringify(contestant)} on ${store} counted ${spent} of ${due} checks on a key.`,
      );
    }
  }

  // V8 compiles by the count of calls, not by time. A lone check takes other paths than a batch does.
  if (store !== 'memory') await everyWorker('warmUp', BUSY, 3 * warmUpChecks);
  const makesFewCalls = store === 'memory' || contestant.policy?.prefetch > 0;
  await everyWorker('warmUp', 1, makesFewCalls ? 100 * warmUpChecks : warmUpChecks);
  return { measure, verify, place, workers, visitedBytes };
}

/** Races entrants under each load in turn. For each load, it gives a map from contestant to its rates. */
export async function raceEntrants(contestants, entrants, loads, rounds) {
  const results = [];
  for (const load of loads) {
    const samples = await interleave(entrants, rounds, load);
    results.push(new Map(contestants.map((contestant, index) => [contestant, samples[index]])));
  }
  await verifyAll(entrants);
  return results;
}

/** `field` is `{ store, keys, inFlight, url?, processes?, maxRequests? }`, and `inFlight` lists the loads. */
export async function race(contestants, field, settings) {
  const scaled = { ...field, keys: Math.ceil(field.keys * settings.scale) };
  const entrants = await Promise.all(contestants.map((contestant) => enter(contestant, scaled, settings)));
  return raceEntrants(contestants, entrants, field.inFlight, settings.rounds);
}
