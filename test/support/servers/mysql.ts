import { spawnSync } from 'node:child_process';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { freePort } from '../free-port.js';
import { findOldest, findProgram } from '../programs.js';
import { HOST, type NamedRecipe, type Plan, type Recipe, run } from './recipe.js';

/** MariaDB installs a `mysqld` too. */
const findMysql = () =>
  findProgram('mysqld', (path) => {
    const { status, stdout } = spawnSync(path, ['--no-defaults', '--version'], { encoding: 'utf8' });
    return status === 0 && !stdout.includes('MariaDB');
  });

/** Servers that share a directory for temporary files delete each other's when they start. */
const ownFiles = (directory: string) => [
  '--no-defaults',
  `--user=${userInfo().username}`,
  `--datadir=${join(directory, 'data')}`,
  `--tmpdir=${directory}`,
];

async function plan(command: string, directory: string, settings: string[]): Promise<Plan> {
  const port = await freePort();
  const query = async (sql: string) => {
    const connection = await createConnection({ host: HOST, port, user: 'root' });
    await connection.query(sql).finally(() => connection.end());
  };
  const address = [`--bind-address=${HOST}`, `--port=${port}`, `--socket=${join(directory, 'socket')}`];
  return {
    url: `mysql://root@${HOST}:${port}/test`,
    ports: [port],
    daemons: [
      { command, args: [...ownFiles(directory), ...address, ...settings], ping: () => query('DO 1') },
    ],
    setUp: () => query('CREATE DATABASE IF NOT EXISTS test'),
  };
}

export const mariadb: Recipe = {
  isInstalled: () => Boolean(findProgram('mariadbd') && findProgram('mariadb-install-db')),
  async prepare(directory) {
    const install = [...ownFiles(directory), '--auth-root-authentication-method=normal', '--skip-test-db'];
    await run(findProgram('mariadb-install-db')!, install);
    return plan(findProgram('mariadbd')!, directory, ['--character-set-server=utf8mb4']);
  },
};

const mysqlFrom = (find: () => string | undefined): Recipe => ({
  isInstalled: () => Boolean(find()),
  async prepare(directory) {
    const command = find()!;
    await run(command, [...ownFiles(directory), '--initialize-insecure']);
    return plan(command, directory, ['--mysqlx=OFF']);
  },
});

export const mysql = mysqlFrom(findMysql);

export const oldestMysql: NamedRecipe = {
  name: 'oldestMysql',
  ...mysqlFrom(() => findOldest('mysql', 'mysqld')),
};
