// Builds the package twice: Nest 12 users' jest needs ES modules, Nest 10 and 11 users' jest CommonJS.
import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
const tsc = require.resolve('typescript/bin/tsc');

/** In the source, this module bundles the dashboard's page. In the package, it is the result. */
const PAGE_ASSETS = 'observability/dashboard/page/assets.js';
const assets = Object.entries(require(`../src/${PAGE_ASSETS}`));

rmSync('dist', { recursive: true, force: true });
for (const [outDir, type, flags, exportPrefix] of [
  ['dist/esm', 'module', [], 'export const '],
  ['dist/cjs', 'commonjs', ['--module', 'commonjs', '--noCheck'], 'exports.'],
]) {
  execFileSync(process.execPath, [tsc, '--outDir', outDir, ...flags], { stdio: 'inherit' });
  writeFileSync(`${outDir}/package.json`, `${JSON.stringify({ type })}\n`);
  const constants = assets.map(([name, text]) => `${exportPrefix}${name} = ${JSON.stringify(text)};\n`);
  writeFileSync(`${outDir}/${PAGE_ASSETS}`, constants.join(''));
}

// Bundlers let a package be missing only if its require() stands directly in a try block. tsc puts it in a callback.
const PEERS = 'dist/cjs/nest/optional-peers.js';
writeFileSync(
  PEERS,
  readFileSync(PEERS, 'utf8').replaceAll(/Promise\.resolve\(\)\.then\(\(\) => (.+)\);/g, '$1;'),
);
