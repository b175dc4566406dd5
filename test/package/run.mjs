// Installs the package into apps outside the checkout, as users would, and makes real requests to them.
// Arguments: the parts to run, such as `tarball`, `managers`, `nest-10` or `git`. Default: all.
// TEST_NODES lists further node binaries to run the apps on, separated as in PATH.
import assert from 'node:assert/strict';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { testSupport } from '../../bench/test-support.mjs';
import { checkApp } from './check-app.mjs';
import { GIT_APP_STAGES, TARBALL_APPS } from './consumers.mjs';
import { checkManagers } from './managers.mjs';
import { report, run } from './run-command.mjs';
import { checkTarball, pack } from './tarball.mjs';

const checkout = resolve(import.meta.dirname, '../..');
const folder = await mkdtemp(join(tmpdir(), 'rate-limits-package-'));

let packing;
const tarball = () => (packing ??= pack(checkout, folder));

/** Commits the working tree to a new repository, so that uncommitted changes are tested too. */
async function gitUrl() {
  const repository = join(folder, 'repository.git');
  const git = (...args) =>
    run(checkout, 'git', `--git-dir=${repository}`, `--work-tree=${checkout}`, ...args);
  await run(folder, 'git', 'init', '--bare', repository);
  await git('add', '--all');
  await git(
    '-c',
    'user.name=Test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '--no-gpg-sign',
    '-m',
    'Test',
  );
  return `git+${pathToFileURL(repository)}`;
}

const PARTS = {
  async git() {
    const url = await gitUrl();
    for (const app of GIT_APP_STAGES) await checkApp(join(folder, 'git'), app, url);
    // So what the apps on the tarball show, on every Nest and with every entry point, holds for a git URL too.
    await run(folder, 'tar', '-xzf', await tarball());
    await run(folder, 'diff', '-r', '-x', 'node_modules', 'package', 'git/node_modules/nestjs-rate-limits');
    report('git', 'the files are the same as in the tarball');
  },
  managers: async () => checkManagers(join(folder, 'managers'), await tarball()),
  tarball: async () => checkTarball(checkout, await tarball()),
};
for (const [name, app] of Object.entries(TARBALL_APPS)) {
  PARTS[name] = async () => checkApp(join(folder, name), app, `file:${await tarball()}`);
}

const all = Object.keys(PARTS);
const names = process.argv.length > 2 ? process.argv.slice(2) : all;
for (const name of names) assert.ok(name in PARTS, `No part is named ${name}. Use: ${all.join(', ')}.`);

const needsPostgres = names.some((name) => TARBALL_APPS[name]?.dependencies.pg);
const postgres = needsPostgres ? await testSupport('servers/start').startServer('postgres') : undefined;
if (postgres) process.env.PACKAGE_POSTGRES_URL = postgres.url;

const brokers = [];
if (names.some((name) => TARBALL_APPS[name]?.checks.includes('brokers'))) {
  const rabbitmq = await testSupport('servers/start').startServer(testSupport('servers/rabbitmq').rabbitmq);
  const kafka = await testSupport('servers/kafka').startMockKafka('kcat');
  brokers.push(rabbitmq, kafka);
  Object.assign(process.env, { PACKAGE_RABBITMQ_URL: rabbitmq.url, PACKAGE_KAFKA_BROKER: kafka.broker });
}

const failed = [];
await Promise.all(
  names.map((name) =>
    PARTS[name]().catch((error) => {
      failed.push(name);
      console.error(`${name} FAILED: ${error.message}`);
    }),
  ),
);
await Promise.all([postgres, ...brokers].map((server) => server?.stop()));

if (failed.length > 0) {
  console.error(`Failed: ${failed.join(', ')}. The apps are kept in ${folder}.`);
  process.exitCode = 1;
} else {
  await rm(folder, { recursive: true });
}
