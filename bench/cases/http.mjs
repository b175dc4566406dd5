import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import {
  everyStrategy,
  EXPRESS_RATE_LIMIT,
  HEADERS_ONLY,
  HITLIMIT,
  MAP_COUNTER,
  ours,
  refilledSince,
  roomyLimit,
  THROTTLER,
} from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { raceEntrants } from '../rounds.mjs';
import { against, againstFastest, atLeast } from '../rows.mjs';

const CLIENTS = 10_000;
const CONNECTIONS = 64;
const SCRIPT = fileURLToPath(new URL('clients.lua', import.meta.url));

const addressOf = (index) => `198.18.${index >> 8}.${index & 255}`;

async function enterApp(contestant, platform) {
  const sinceMs = Date.now();
  const title = `${JSON.stringify(contestant)} on ${platform}`;
  const limit = roomyLimit(1000);
  const worker = await startWorker('http-app', { contestant, platform, limit });
  const url = await worker.call('url');
  let answered = 0;
  let runs = 0;

  async function measure(seconds) {
    const options = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '--timeout', '30s', '-s', SCRIPT];
    const { stdout } = await promisify(execFile)('wrk', [
      ...options,
      url,
      '--',
      String(CLIENTS),
      String(answered),
    ]);
    const { requests, microseconds, failures } = JSON.parse(stdout.trim().split('\n').at(-1));
    assert(requests > 0 && failures === 0, `${title} failed requests:\n${stdout}`);
    answered += requests;
    runs++;
    return (requests * 1e6) / microseconds;
  }

  async function verify() {
    const counted = await worker.call(
      'counted',
      Array.from({ length: CLIENTS }, (_, index) => addressOf(index)),
    );
    // wrk leaves a request unanswered on each connection when it stops.
    const isRight =
      counted <= answered + runs * CONNECTIONS &&
      counted >= answered - CLIENTS * refilledSince(sinceMs, contestant, limit);
    assert(isRight, `${title} counted ${counted} of ${answered} requests.`);
    const response = await fetch(url, { headers: { 'X-Forwarded-For': addressOf(0) } });
    assert(response.headers.has('X-RateLimit-Remaining'), `${title} wrote no headers.`);
  }

  return { measure, verify };
}

/** Like `race`, with one load: rounds of a second, the shortest that wrk runs. */
export async function raceApps(contestants, platform, { rounds, httpWarmUpSeconds }) {
  const entrants = await Promise.all(contestants.map((contestant) => enterApp(contestant, platform)));
  if (httpWarmUpSeconds > 0) for (const { measure } of entrants) await measure(httpWarmUpSeconds);
  return raceEntrants(contestants, entrants, [1], rounds);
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
    const [rates] = await raceApps(
      [...contestants, observed, HEADERS_ONLY, MAP_COUNTER, THROTTLER],
      'fastify',
      settings,
    );
    return [
      httpRow('Fastify', rates, contestants, HEADERS_ONLY, 0.93),
      httpRow('Fastify', rates, contestants, MAP_COUNTER),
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
    const others = [HEADERS_ONLY, THROTTLER, HITLIMIT, EXPRESS_RATE_LIMIT];
    const [rates] = await raceApps([contestant, ...others], 'express', settings);
    return others.map((other) => httpRow('Express', rates, [contestant], other));
  },
};

export const HTTP_CASES = [fastify, express];
