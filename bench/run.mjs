// Usage: npm run bench [-- [--quick] [--list] [--no-save] [--rounds n] [case ...]]. See docs/benchmarks.md.
import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { CASES } from './cases/index.mjs';
import { stopWorkers } from './processes.mjs';
import { saveResult } from './report.mjs';
import { describeRow } from './rows.mjs';
import { isAvailable, stopServers } from './servers.mjs';

/** Every size and duration that a quick run cuts down. It proves that the cases work, and no more. */
const FULL = { rounds: 7, roundMs: 200, warmUpChecks: 5000, httpWarmUpSeconds: 2, stepMs: 1500, scale: 1 };
const QUICK = { rounds: 1, roundMs: 40, warmUpChecks: 10, httpWarmUpSeconds: 0, stepMs: 100, scale: 0.02 };

const { values: flags, positionals: names } = parseArgs({
  options: {
    quick: { type: 'boolean' },
    list: { type: 'boolean' },
    'no-save': { type: 'boolean' },
    rounds: { type: 'string' },
  },
  allowPositionals: true,
});

/** `redis` selects `redis-peers`, `release-redis` and so on. */
const selects = (name, candidate) => `-${candidate.name}-`.includes(`-${name}-`);

function quit(message) {
  console.error(message);
  process.exit(1);
}

const preset = flags.quick ? QUICK : FULL;
const settings = { ...preset, rounds: Number(flags.rounds ?? preset.rounds) };
if (!Number.isInteger(settings.rounds) || settings.rounds < 1) quit('--rounds takes a whole number from 1.');

const unknown = names.find((name) => !CASES.some((candidate) => selects(name, candidate)));
if (unknown) quit(`There is no case named ${unknown}. See: npm run bench -- --list`);
const selected = CASES.filter(
  (candidate) => names.length === 0 || names.some((name) => selects(name, candidate)),
);

if (flags.list) {
  for (const { name } of selected) console.log(name);
  process.exit();
}
if (!existsSync(new URL(import.meta.resolve('nestjs-rate-limits')))) quit('Run `npm run build` first.');
if (flags.quick) console.log('A quick run: its figures mean nothing, and are not saved.');

// The cases of one store run together, on a server that is stopped after the last.
const stores = [...new Set(selected.map(({ needs }) => needs[0]))];
const inRunOrder = stores.flatMap((store) => selected.filter(({ needs }) => needs[0] === store));

const failed = [];
const leftOut = [];
for (const { name, needs, run } of inRunOrder) {
  const missing = needs.find((need) => !isAvailable(need));
  if (missing) {
    leftOut.push(`${name} (needs ${missing})`);
    continue;
  }
  await stopServers(needs);
  console.log(`\n[${Math.round(process.uptime())} s] ${name}`);
  try {
    const rows = await run(settings);
    for (const row of rows) console.log(describeRow(row, { judged: !flags.quick }));
    if (!flags.quick && !flags['no-save']) await saveResult(name, rows, settings);
  } catch (error) {
    console.error(error);
    failed.push(name);
  } finally {
    await stopWorkers();
  }
}
await stopServers();

console.log(`\nRan ${selected.length - leftOut.length} cases in ${Math.round(process.uptime())} s.`);
if (leftOut.length > 0) console.log(`Left out: ${leftOut.join(', ')}.`);
if (failed.length > 0) quit(`Failed: ${failed.join(', ')}.`);
if (leftOut.length > 0 && process.env.CI) quit('In CI, every case must run.');
