// The throwaway servers of the tests, each started when a case first needs it.
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const require = createRequire(import.meta.url);
require('../test/support/register.js');
const { isInstalled, startServer } = require('../test/support/servers/start.ts');
export const { findProgram } = require('../test/support/programs.ts');
const { hasBetterSqlite3 } = require('../test/support/data-sources.ts');

export const { openDataSource } = require('../test/support/data-sources.ts');
export const { eventually } = require('../test/support/eventually.ts');

export const STORE_TITLES = {
  memory: 'Memory',
  redis: 'Redis',
  postgres: 'PostgreSQL',
  mariadb: 'MariaDB',
  sqlite: 'SQLite',
};

const servers = new Map();
let directory;
let places = 0;

/** Whether this machine has a store, or `wrk`. */
export function isAvailable(need) {
  if (need === 'memory') return true;
  if (need === 'sqlite') return hasBetterSqlite3;
  return need === 'wrk' ? Boolean(findProgram('wrk')) : isInstalled(need);
}

/** Room in a store that nobody has used: `name` is for a table or a key prefix. */
export async function newPlace(store) {
  const name = `bench_${++places}`;
  if (store === 'memory') return { store };
  if (store === 'sqlite') {
    directory ??= mkdtempSync(join(tmpdir(), 'rate-limits-bench-'));
    return { store, name, url: join(directory, `${name}.sqlite`) };
  }
  if (!servers.has(store)) servers.set(store, await startServer(store));
  return { store, name, url: servers.get(store).url };
}

export async function stopServers() {
  await Promise.all([...servers.values()].map((server) => server.stop()));
  if (directory) rmSync(directory, { recursive: true });
}
