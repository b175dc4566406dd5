// What cases can need: the throwaway servers of the tests, each started on first use, wrk and the release.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { testSupport } from './test-support.mjs';

const { isInstalled, startServer } = testSupport('servers/start');
const { findProgram } = testSupport('programs');
const { hasBetterSqlite3 } = testSupport('data-sources');
const { buildRelease, hasRelease, RELEASE_HISTORY } = testSupport('release');

export { RELEASE_HISTORY };

export const STORE_TITLES = {
  memory: 'Memory',
  redis: 'Redis',
  postgres: 'PostgreSQL',
  mariadb: 'MariaDB',
  mongodb: 'MongoDB',
  sqlite: 'SQLite',
};

const kindOf = (store) => (store === 'mongodb' ? testSupport('servers/mongodb').mongodb : store);

const servers = new Map();
let directory;
let places = 0;

export function isAvailable(need) {
  if (need === 'memory') return true;
  if (need === 'sqlite') return hasBetterSqlite3;
  if (need === RELEASE_HISTORY) return hasRelease();
  return need === 'wrk' ? Boolean(findProgram('wrk')) : isInstalled(kindOf(need));
}

/** The same contestant, on the last release. */
export const released = (contestant) => ({ ...contestant, packageFolder: buildRelease('0.2.0') });

export async function urlOf(store) {
  if (!servers.has(store)) servers.set(store, startServer(kindOf(store)));
  return (await servers.get(store)).url;
}

/** Suspends a running server until `work` has ended. Its connections stay open, and get no answers. */
export async function whileFrozen(store, work) {
  const server = await servers.get(store);
  server.freeze();
  return work().finally(server.thaw);
}

/** Room in a store that nobody has used: `name` is for a table or a key prefix. `url` may be a relay's. */
export async function newPlace(store, url) {
  const name = `bench_${++places}`;
  if (store === 'memory') return { store };
  if (store !== 'sqlite') return { store, name, url: url ?? (await urlOf(store)) };
  directory ??= mkdtempSync(join(tmpdir(), 'rate-limits-bench-'));
  return { store, name, url: join(directory, `${name}.sqlite`) };
}

/** Stops every server but those that are needed next, whose housekeeping would otherwise disturb the others. */
export async function stopServers(except = []) {
  for (const [store, server] of servers) {
    if (except.includes(store)) continue;
    servers.delete(store);
    await server.then(({ stop }) => stop()).catch(() => {}); // One that did not start has failed its case.
  }
  if (directory) rmSync(directory, { recursive: true });
  directory = undefined;
}
