// Keeps results.json, and draws the figures of docs/benchmarks.md from it. Run it alone to redraw them.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { CASES } from './cases/index.mjs';
import { drawChart } from './chart.mjs';
import { cellsOf, isMet } from './rows.mjs';
import { findProgram } from './servers.mjs';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const RESULTS = pathOf('results.json');
const PAGE = pathOf('../docs/benchmarks.md');
const CHART = pathOf('../docs/benchmarks.svg');
const FIGURES = /(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)/s;

const PACKAGES = ['rate-limiter-flexible', '@nestjs/throttler', '@nestjs/core', 'ioredis'];
const SERVERS = { Redis: 'redis-server', PostgreSQL: 'postgres', MariaDB: 'mariadbd' };

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const readResults = () => (existsSync(RESULTS) ? readJson(RESULTS) : {});

async function writeFormatted(filepath, content) {
  writeFileSync(filepath, await format(content, { ...(await resolveConfig(filepath)), filepath }));
}

function describeMachine() {
  const servers = Object.entries(SERVERS).flatMap(([title, program]) => {
    const path = findProgram(program);
    return path
      ? `${title} ${/\d+(\.\d+)+/.exec(execFileSync(path, ['--version'], { encoding: 'utf8' }).replace(path, ''))[0]}`
      : [];
  });
  const packages = PACKAGES.map(
    (name) => `${name} ${readJson(pathOf(`../node_modules/${name}/package.json`)).version}`,
  );
  const hardware = `${availableParallelism()} cores (${cpus()[0].model.trim()}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, ${type()}, Node ${process.versions.node}; ${[...servers, ...packages].join(', ')}`;
}

function tableOf({ name, title, rows }) {
  const lines = rows.map(cellsOf).map(({ label, value, spread, target, verdict, detail }) => {
    const cells = [label, value, spread, target, verdict === 'missed' ? '**missed**' : verdict, detail];
    return `| ${cells.join(' | ')} |`;
  });
  const head = `| \`${name}\` | Median | Spread | Target | Result | Medians compared |\n|-|-:|-|-|-|-|`;
  return `### ${title}\n\n${head}\n${lines.join('\n')}`;
}

async function redraw(results) {
  const cases = CASES.filter(({ name }) => results[name]).map(({ name, title }) => ({
    name,
    title,
    ...results[name],
  }));
  const judged = cases.flatMap(({ rows }) => rows.filter(({ target }) => target));
  const machines = [...new Set(cases.map(({ machine }) => machine))].map((machine) => {
    const names = cases.filter((each) => each.machine === machine).map(({ name }) => `\`${name}\``);
    return `${names.length < cases.length ? `${names.join(', ')}: measured` : 'Measured'} by \`npm run bench\` on ${machine}.`;
  });
  const missing = CASES.filter(({ name }) => !results[name]).map(({ name }) => `\`${name}\``);
  const figures = [
    ...machines,
    `${judged.filter(isMet).length} of ${judged.length} targets are met.${missing.length > 0 ? ` Not measured: ${missing.join(', ')}.` : ''}`,
    '![Throughput as a multiple of the peer’s, for each store and load](benchmarks.svg)',
    ...cases.map(tableOf),
  ];
  await writeFormatted(
    PAGE,
    readFileSync(PAGE, 'utf8').replace(FIGURES, () => `\n${figures.join('\n\n')}\n\n`),
  );
  writeFileSync(CHART, drawChart(cases));
}

/** Replaces one case's figures, and leaves the others as they are. */
export async function saveResult(name, rows) {
  const results = { ...readResults(), [name]: { machine: describeMachine(), rows } };
  await writeFormatted(RESULTS, JSON.stringify(results));
  await redraw(results);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await redraw(readResults());
