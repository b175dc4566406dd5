// Keeps results.json, and draws the figures of docs/benchmarks.md from it. Run it alone to redraw them.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { CASES } from './cases/index.mjs';
import { drawChart } from './chart.mjs';
import { misses } from './rows.mjs';
import { drawTable, TABLES } from './tables.mjs';
import { testSupport } from './test-support.mjs';

const { findProgram } = testSupport('programs');

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const RESULTS = pathOf('results.json');
const PAGE = pathOf('../docs/benchmarks.md');
const CHART = pathOf('../docs/benchmarks.svg');
/** A part of the page that the run writes, and its name. */
const SLOT = /<!-- (\w+) -->\n.*?<!-- end -->/gs;

const PACKAGES = [
  'rate-limiter-flexible',
  '@joint-ops/hitlimit',
  '@nestjs/throttler',
  '@nest-lab/throttler-storage-redis',
  'express-rate-limit',
  'redis-semaphore',
  '@nestjs/core',
];
const SERVERS = { Redis: 'redis-server', PostgreSQL: 'postgres', MariaDB: 'mariadbd', MongoDB: 'mongod' };

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

function describeMachine() {
  const servers = Object.entries(SERVERS).flatMap(([title, program]) => {
    const path = findProgram(program);
    if (!path) return [];
    const banner = execFileSync(path, ['--version'], { encoding: 'utf8' }).replace(path, '');
    return `${title} ${/\d+(\.\d+)+/.exec(banner)[0]}`;
  });
  const packages = PACKAGES.map(
    (name) => `${name} ${readJson(pathOf(`../node_modules/${name}/package.json`)).version}`,
  );
  const hardware = `${availableParallelism()} cores (${cpus()[0].model.trim()}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, ${type()}, Node ${process.versions.node}; ${[...servers, ...packages].join(', ')}`;
}

const listed = (names) => names.map((name) => `\`${name}\``).join(', ');

/** What holds for most of the named cases, and then for the others. */
function describeMost(names, describe) {
  const namesByText = new Map();
  for (const name of names)
    namesByText.set(describe(name), [...(namesByText.get(describe(name)) ?? []), name]);
  return [...namesByText]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([text, some], index) => (index === 0 ? text : `${text} for ${listed(some)}`))
    .join(', but ');
}

/** Where the figures come from, how many meet their targets, and which cases have none. */
function describeRuns(results, rows) {
  const names = CASES.map(({ name }) => name);
  const measured = names.filter((name) => results[name]);
  const verdicts = rows
    .filter(({ target }) => target)
    .flatMap(({ figures, target }) => Object.values(figures).map((figure) => !misses(figure, target)));
  const missing = names.filter((name) => !results[name]);
  return [
    measured.length > 0 && `Measured on ${describeMost(measured, (name) => results[name].machine)}.`,
    measured.length > 0 && `There are ${describeMost(measured, (name) => `${results[name].rounds} rounds`)}.`,
    verdicts.length > 0 &&
      `${verdicts.filter(Boolean).length} of ${verdicts.length} figures with a target meet it.`,
    missing.length > 0 && `Not measured: ${listed(missing)}.`,
  ]
    .filter(Boolean)
    .join('\n');
}

function redraw(results) {
  const rows = CASES.flatMap(({ name }) => results[name]?.rows ?? []);
  const rowsOf = (table) => rows.filter((row) => row.table === table);
  const hasChart = rowsOf('peers').length > 0;
  if (hasChart) writeFileSync(CHART, drawChart(rowsOf('peers')));

  const contentOf = (slot) => {
    if (slot === 'runs') return describeRuns(results, rows);
    if (slot === 'chart') return hasChart && '![The table below as a chart, with spreads](benchmarks.svg)';
    // Prettier would pad each cell to its column's width, and double the page.
    return rowsOf(slot).length > 0 && `<!-- prettier-ignore -->\n${drawTable(TABLES[slot], rowsOf(slot))}`;
  };
  const fill = (_, slot) => `<!-- ${slot} -->\n\n${contentOf(slot) || 'Not measured.'}\n\n<!-- end -->`;
  writeFileSync(PAGE, readFileSync(PAGE, 'utf8').replace(SLOT, fill));
}

/** Replaces one case's figures, and leaves the others as they are. */
export async function saveResult(name, rows, { rounds }) {
  const results = { ...readJson(RESULTS), [name]: { machine: describeMachine(), rounds, rows } };
  const style = { ...(await resolveConfig(RESULTS)), filepath: RESULTS };
  writeFileSync(RESULTS, await format(JSON.stringify(results), style));
  redraw(results);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) redraw(readJson(RESULTS));
