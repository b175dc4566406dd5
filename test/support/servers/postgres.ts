import { chownSync, existsSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Client } from 'pg';
import { freePort } from '../free-port.js';
import { findOldest, findProgram } from '../programs.js';
import { HOST, type NamedRecipe, type Recipe, run } from './recipe.js';

const NOBODY = 65534;
const H2_JAR = process.env.TEST_H2_JAR ?? '/usr/share/java/h2.jar';

/** PostgreSQL and PgBouncer refuse to run as root. */
function unprivilegedIn(directory: string) {
  if (process.getuid?.() !== 0) return { cwd: directory };
  chownSync(directory, NOBODY, NOBODY);
  return { cwd: directory, uid: NOBODY, gid: NOBODY };
}

const pinger = (url: string) => async () => {
  const client = new Client({ connectionString: url, connectionTimeoutMillis: 10_000 });
  await client.connect();
  await client.query('SELECT 1').finally(() => client.end());
};

const postgresFrom = (find: () => string | undefined): Recipe => ({
  isInstalled: () => Boolean(find()),
  async prepare(directory) {
    const command = realpathSync(find()!);
    const options = unprivilegedIn(directory);
    const initdb = ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
    await run(join(dirname(command), 'initdb'), initdb, options);
    const port = await freePort();
    const url = `postgres://postgres@${HOST}:${port}/postgres`;
    const args = ['-D', 'data', '-h', HOST, '-p', String(port), '-k', ''];
    return {
      url,
      ports: [port],
      daemons: [{ command, args, options, ping: pinger(url), stopSignal: 'SIGQUIT' }],
    };
  },
});

export const postgres = postgresFrom(() => findProgram('postgres'));

export const oldestPostgres: NamedRecipe = {
  name: 'oldestPostgres',
  ...postgresFrom(() => findOldest('postgres', 'postgres')),
};

/** In transaction mode, with few server connections, so that clients really do swap them. */
export const pgbouncer: Recipe = {
  isInstalled: () => postgres.isInstalled() && Boolean(findProgram('pgbouncer')),
  async prepare(directory, serverOptions) {
    const backend = await postgres.prepare(directory, serverOptions);
    const port = await freePort();
    const url = `postgres://postgres@${HOST}:${port}/postgres`;
    const settings = [
      '[databases]',
      `postgres = host=${HOST} port=${backend.ports[0]} user=postgres`,
      '[pgbouncer]',
      `listen_addr = ${HOST}`,
      `listen_port = ${port}`,
      'unix_socket_dir =',
      'auth_type = any',
      'pool_mode = transaction',
      'default_pool_size = 4',
      'server_round_robin = 1',
    ];
    writeFileSync(join(directory, 'pgbouncer.ini'), settings.join('\n'));
    const bouncer = {
      command: findProgram('pgbouncer')!,
      args: ['pgbouncer.ini'],
      options: unprivilegedIn(directory),
      ping: pinger(url),
    };
    return { url, ports: [port], daemons: [...backend.daemons, bouncer] };
  },
};

/** H2 behind its PostgreSQL wire server. A kill loses its last half second of commits (WRITE_DELAY). */
export const h2: Recipe = {
  isInstalled: () => existsSync(H2_JAR) && Boolean(findProgram('java')),
  async prepare(directory) {
    const port = await freePort();
    const url = `postgres://sa:sa@${HOST}:${port}/test`;
    const java = [`-Dh2.bindAddress=${HOST}`, '-XX:TieredStopAtLevel=1', '-XX:-UsePerfData', '-cp', H2_JAR];
    const server = [
      'org.h2.tools.Server',
      '-pg',
      '-pgPort',
      String(port),
      '-baseDir',
      directory,
      '-ifNotExists',
    ];
    return {
      url,
      ports: [port],
      daemons: [{ command: findProgram('java')!, args: [...java, ...server], ping: pinger(url) }],
    };
  },
};
