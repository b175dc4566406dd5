import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import {
  everyStrategy,
  EXPRESS_RATE_LIMIT,
  FLEXIBLE,
  HEADERS_ONLY,
  HITLIMIT,
  ours,
  refilledSince,
  roomyLimit,
  THROTTLER,
} from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { raceEntrants } from '../rounds.mjs';
import { against, againstFastest, atLeast } from '../rows.mjs';
import { newPlace, STORE_TITLES } from '../servers.mjs';
import { SHARED_KEYS } from './peers.mjs';

const BUSY = 64;
const ON_MEMORY = { store: 'memory', clients: 10_000, connections: [BUSY], maxRequests: 1000 };
const SCRIPT = fileURLToPath(new URL('clients.lua', import.meta.url));

const addressOf = (index) => `198.18.${index >> 8}.${index & 255}`;

async function enterApp(contestant, { platform = 'fastify', store, url: storeUrl, clients, maxRequests }) {
  const sinceMs = Date.now();
  const title = `${JSON.stringify(contestant)} on ${platform}`;
  const limit = roomyLimit(maxRequests);
  const place = await newPlace(store, storeUrl);
  const worker = await startWorker('http-app', { contestant, platform, place, limit });
  const url = await worker.call('url');
  let answered = 0;
  let mayBeUnanswered = 0;

  async function measure(connections, seconds = 1) {
    const options = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '30s', '-s', SCRIPT];
    const { stdout } = await promisify(execFile)('wrk', [
      ...options,
      url,
      '--',
      String(clients),
      String(answered),
    ]);
    const { requests, microseconds, failures } = JSON.parse(stdout.trim().split('\n').at(-1));
    assert(requests > 0 && failures === 0, `${title} failed requests:\n${stdout}`);
    answered += requests;
    mayBeUnanswered += connections;
    return (requests * 1e6) / microseconds;
  }

  async function verify() {
    const counted = await worker.call(
      'counted',
      Array.from({ length: clients }, (_, index) => addressOf(index)),
    );
    // wrk leaves a request unanswered on each connection when it stops.
    const isRight =
      counted <= answered + mayBeUnanswered &&
      counted >= answered - clients * refilledSince(sinceMs, contestant, limit);
    assert(isRight, `${title} counted ${counted} of ${answered} requests.`);
    const response = await fetch(url, { headers: { 'X-Forwarded-For': addressOf(0) } });
    assert(response.headers.has('X-RateLimit-Remaining'), `${title} wrote no headers.`);
  }

  return { measure, verify };
}

/**
 * Like `race`, in rounds of a second, the shortest that wrk runs. `setUp` may have `platform`, `store`, `url`,
 * `clients`, `maxRequests`, and `connections`, which lists the loads.
 */
export async function raceApps(contestants, setUp, { rounds, httpWarmUpSeconds }) {
  const field = { ...ON_MEMORY, ...setUp };
  const entrants = await Promise.all(contestants.map((contestant) => enterApp(contestant, field)));
  for (const connections of httpWarmUpSeconds > 0 ? new Set([BUSY, ...field.connections]) : [])
    for (const { measure } of entrants) await measure(connections, httpWarmUpSeconds);
  return raceEntrants(contestants, entrants, field.connections, rounds);
}

const httpRow = (title, rates, contestants, other, least) => ({
  table: 'http',
  label: `${title} / ${other.library}`,
  target: atLeast(least),
  ...againstFastest(rates, contestants, [other]),
});

const fastify = {
  name: 'http-fastify',
  needs: ['wrk'],
  async run(settings) {
    const contestants = everyStrategy();
    const [plain] = contestants;
    const observed = { ...plain, library: 'observed' };
    const [rates] = await raceApps([...contestants, observed, HEADERS_ONLY, THROTTLER], {}, settings);
    return [
      httpRow('Fastify', rates, contestants, HEADERS_ONLY, 0.93),
      httpRow('Fastify', rates, contestants, THROTTLER),
      {
        table: 'options',
        label: 'Metrics and the dashboard / neither: HTTP on Fastify',
        target: atLeast(0.9),
        ...against(rates, observed, plain),
      },
    ];
  },
};

const express = {
  name: 'http-express',
  needs: ['wrk'],
  async run(settings) {
    const contestant = ours('fixedWindow');
    const others = [THROTTLER, HITLIMIT, EXPRESS_RATE_LIMIT];
    const [rates] = await raceApps([contestant, ...others], { platform: 'express' }, settings);
    return others.map((other) => httpRow('Express', rates, [contestant], other));
  },
};

/** `targets` has the least ratio for each number of connections. */
const sharedCase = (store, peers, targets) => ({
  name: `requests-${store}`,
  needs: [store, 'wrk'],
  async run(settings) {
    const contestants = everyStrategy();
    const connections = Object.keys(targets).map(Number);
    const field = { store, clients: SHARED_KEYS, connections, maxRequests: 10_000 };
    const results = await raceApps([...contestants, ...peers], field, settings);
    return connections.map((count, index) => ({
      table: 'requests',
      label: `${STORE_TITLES[store]}, ${count}`,
      target: atLeast(targets[count]),
      ...againstFastest(results[index], contestants, peers),
    }));
  },
});

export const HTTP_CASES = [
  sharedCase('redis', [FLEXIBLE, THROTTLER], { 1: 0.95, 64: 1.1 }),
  sharedCase('postgres', [FLEXIBLE], { 1: 0.95, 64: 2 }),
  fastify,
  express,
];
