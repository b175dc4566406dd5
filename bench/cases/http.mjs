import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { refilledSince, roomyLimit, STRATEGIES } from '../contestants.mjs';
import { startWorker } from '../processes.mjs';
import { interleave } from '../rounds.mjs';
import { speedRow } from '../rows.mjs';

const CLIENTS = 10_000;
const CONNECTIONS = 64;
const SCRIPT = fileURLToPath(new URL('clients.lua', import.meta.url));

const addressOf = (index) => `198.18.${index >> 8}.${index & 255}`;

async function enterApp(contestant, platform) {
  const sinceMs = Date.now();
  const limit = roomyLimit(1000);
  const worker = await startWorker('http-app', { contestant, platform, limit });
  const url = await worker.call('url');
  let answered = 0;
  let runs = 0;

  async function measure(seconds = 1) {
    const options = ['-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, '--timeout', '30s', '-s', SCRIPT];
    const { stdout } = await promisify(execFile)('wrk', [...options, url, '--', String(CLIENTS)]);
    const { requests, microseconds, failures } = JSON.parse(stdout.trim().split('\n').at(-1));
    assert(requests > 0 && failures === 0, `${contestant} on ${platform} failed requests:\n${stdout}`);
    answered += requests;
    runs++;
    return { perSecond: (requests * 1e6) / microseconds };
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
    assert(isRight, `${contestant} on ${platform} counted ${counted} of ${answered} requests.`);
    const response = await fetch(url, { headers: { 'X-Forwarded-For': addressOf(0) } });
    assert(response.headers.has('X-RateLimit-Remaining'), `${contestant} on ${platform} wrote no headers.`);
  }

  return { measure, verify };
}

async function raceApps(contestants, platform, { httpRounds, httpWarmUpSeconds }) {
  const entrants = await Promise.all(contestants.map((contestant) => enterApp(contestant, platform)));
  if (httpWarmUpSeconds > 0) for (const { measure } of entrants) await measure(httpWarmUpSeconds);
  const samples = await interleave(entrants, httpRounds);
  return Object.fromEntries(contestants.map((contestant, index) => [contestant, samples[index]]));
}

const httpCase = (platform, title, targets = {}) => ({
  name: `http-${platform}`,
  title: `HTTP on ${title}, 10,000 clients`,
  needs: 'wrk',
  async run(settings) {
    const others = ['headersOnly', 'throttler'];
    const samples = await raceApps([...STRATEGIES, ...others], platform, settings);
    return others.flatMap((other) =>
      STRATEGIES.map((strategy) => speedRow(samples, strategy, other, targets[other])),
    );
  },
});

export const HTTP_CASES = [
  httpCase('fastify', 'Fastify', { headersOnly: 0.9, throttler: 1.8 }),
  httpCase('express', 'Express'),
  {
    name: 'http-observed',
    title: 'HTTP on Fastify, with metrics and the dashboard',
    needs: 'wrk',
    async run(settings) {
      const samples = await raceApps(['observed', 'fixedWindow'], 'fastify', settings);
      return [speedRow(samples, 'observed', 'fixedWindow', 0.9)];
    },
  },
];
