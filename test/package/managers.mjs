// Runs the manual's install commands with the package managers that it names, on their default settings.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, delimiter, dirname, join } from 'node:path';
import { NODES } from './check-app.mjs';
import { report, run } from './run-command.mjs';

const MANAGERS = { npm: 'npm@12', pnpm: 'pnpm@12', yarn: '@yarnpkg/cli-dist@4' };
const LEAST_NODE_MAJOR = 22;

const APP = {
  name: 'app',
  private: true,
  dependencies: {
    '@nestjs/common': '12',
    '@nestjs/core': '12',
    '@nestjs/platform-express': '12',
    'reflect-metadata': '0.2',
    rxjs: '7',
  },
};

async function recentNode(folder) {
  for (const node of NODES.toReversed())
    if (parseInt(await run(folder, node, '-p', 'process.versions.node')) >= LEAST_NODE_MAJOR) return node;
  throw new Error(`npm 12 needs Node ${LEAST_NODE_MAJOR} or later. List one in TEST_NODES.`);
}

export async function checkManagers(folder, tarball) {
  const tools = join(folder, 'tools');
  mkdirSync(tools, { recursive: true });
  const node = await recentNode(folder);
  // `npm run` hands its own settings down as variables, and a user's shell has none of those.
  const inherited = Object.keys(process.env).filter((name) => name.startsWith('npm_'));
  const path = [join(tools, 'node_modules/.bin'), dirname(node), process.env.PATH].join(delimiter);
  const shell = (cwd, ...command) =>
    run(cwd, 'env', ...inherited.flatMap((name) => ['-u', name]), `PATH=${path}`, ...command);
  await shell(tools, 'npm', 'install', '--prefix', tools, ...Object.values(MANAGERS));

  const manual = readFileSync(new URL('../../docs/installing.md', import.meta.url), 'utf8');
  for (const manager of Object.keys(MANAGERS)) {
    const app = join(folder, manager);
    cpSync(tarball, join(app, basename(tarball)));
    cpSync(new URL('app/plain-app.mjs', import.meta.url), join(app, 'main.mjs'));
    writeFileSync(join(app, 'package.json'), JSON.stringify(APP));
    const [command] = manual.match(new RegExp(`^${manager} \\w+ \\S+\\.tgz$`, 'm'));
    await shell(app, ...command.split(' '));
    // Yarn makes no node_modules, and its own `node` finds the packages.
    const output = await shell(app, ...(manager === 'yarn' ? ['yarn'] : []), 'node', 'main.mjs');
    assert.match(output, /^Statuses: 200 429$/m);
    const version = (await shell(app, manager, '--version')).match(/^\d[\d.]+$/m);
    report('managers', `${manager} ${version}: \`${command}\` gives an app that limits`);
  }
}
