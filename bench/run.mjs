// Usage: npm run bench [-- [--quick] [--list] [case ...]]. See docs/benchmarks.md.
import { existsSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { CASES } from './cases/index.mjs';
import { stopWorkers } from './processes.mjs';
import { saveResult } from './report.mjs';
import { describeRow } from './rows.mjs';
import { isAvailable, stopServers } from './servers.mjs';

/** Every size and duration that a quick run cuts down. It proves that the cases work, and no more. */
const FULL = { rounds: 7, roundMs: 500, httpRounds: 21, httpWarmUpSeconds: 2, repeats: 3, scale: 1 };
const QUICK = { rounds: 1, roundMs: 100, httpRounds: 1, httpWarmUpSeconds: 0, repeats: 1, scale: 0.02 };

const { values: flags, positionals: names } = parseArgs({
  options: { quick: { type: 'boolean' }, list: { type: 'boolean' } },
  allowPositionals: true,
});

/** `redis` selects `redis-64`, `redis-1` and so on. */
const selects = (name, candidate) => `${candidate.name}-`.startsWith(`${name}-`);

function quit(message) {
  console.error(message);
  process.exit(1);
}

const unknown = names.find((name) => !CASES.some((candidate) => selects(name, candidate)));
if (unknown) quit(`There is no case named ${unknown}. See: npm run bench -- --list`);
const selected = CASES.filter(
  (candidate) => names.length === 0 || names.some((name) => selects(name, candidate)),
);

if (flags.list) {
  for (const { name, title } of selected) console.log(name.padEnd(24), title);
  process.exit();
}
if (!existsSync(new URL(import.meta.resolve('nestjs-rate-limits')))) quit('Run `npm run build` first.');
if (flags.quick) console.log('A quick run: its figures mean nothing, and are not saved.');

const failed = [];
const leftOut = [];
for (const { name, title, needs, run } of selected) {
  if (needs && !isAvailable(needs)) {
    leftOut.push(`${name} (needs ${needs})`);
    continue;
  }
  console.log(`\n${name}: ${title}`);
  try {
    const rows = await run(flags.quick ? QUICK : FULL);
    for (const row of rows) console.log(`  ${describeRow(row, { judged: !flags.quick })}`);
    if (!flags.quick) await saveResult(name, rows);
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
