import assert from 'node:assert/strict';
import { refilledSince, roomyLimit } from './contestants.mjs';
import { startWorker } from './processes.mjs';
import { newPlace } from './servers.mjs';
import { sum } from './sum.mjs';

const KEYS_TO_COUNT = 50;
const WARM_UP_ROUNDS = 8;

/** Gives each entrant's samples. They take turns in a rotating order, so that drift falls on all alike. */
export async function interleave(entrants, rounds) {
  const samples = entrants.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < entrants.length; turn++) {
      const index = (round + turn) % entrants.length;
      samples[index].push(await entrants[index].measure());
    }
  }
  for (const entrant of entrants) await entrant.verify();
  return samples;
}

/**
 * A contestant that checks `keys` clients in turn, from one process or several on one store. Before it
 * is timed, it has seen every key and run for a few rounds.
 */
export async function enter(contestant, store, { keys, inFlight, processes = 1, maxRequests }, { roundMs }) {
  const sinceMs = Date.now();
  const limit = roomyLimit(maxRequests);
  const place = await newPlace(store);
  const start = (index) =>
    startWorker('checks', {
      contestant,
      place,
      limit,
      keys,
      startAt: Math.floor((keys * index) / processes),
    });
  // The first creates the table, which not every peer can do from several processes at once.
  const first = await start(0);
  const workers = [
    first,
    ...(await Promise.all(Array.from({ length: processes - 1 }, (_, i) => start(i + 1)))),
  ];
  const everyWorker = (...call) => Promise.all(workers.map((worker) => worker.call(...call)));

  async function measure() {
    await everyWorker('run', inFlight, roundMs / 4); // It has been idle, and its caches are cold.
    const samples = await everyWorker('run', inFlight, roundMs);
    return {
      perSecond: sum(samples.map(({ perSecond }) => perSecond)),
      p99Ms: Math.max(...samples.map(({ p99Ms }) => p99Ms)),
    };
  }

  async function verify() {
    const count = Math.min(keys, KEYS_TO_COUNT);
    for (let i = 0; i < count; i++) {
      const position = Math.floor((keys * i) / count);
      const issued = sum(await everyWorker('issued', position));
      const spent = await first.call('spent', position);
      const isRight = spent <= issued && spent >= issued - refilledSince(sinceMs, contestant, limit);
      assert(isRight, `${contestant} on ${store} counted ${spent} of the ${issued} checks on a key.`);
    }
  }

  await first.call('visitAll');
  await everyWorker('run', inFlight, WARM_UP_ROUNDS * roundMs);
  return { measure, verify, place, worker: first };
}

/** The samples of several contestants under one load, by name. */
export async function race(contestants, store, load, settings) {
  await newPlace(store); // Starts the server once.
  const entrants = await Promise.all(
    contestants.map((contestant) => enter(contestant, store, load, settings)),
  );
  const samples = await interleave(entrants, settings.rounds);
  return Object.fromEntries(contestants.map((contestant, index) => [contestant, samples[index]]));
}
