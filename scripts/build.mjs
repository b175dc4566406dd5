// Builds the package twice: Nest 12 users' jest needs ES modules, Nest 10 and 11 users' jest CommonJS.
// Each build is bundled into a few files, because Node takes longer to find and read a module than to run it.
import { execFileSync } from 'node:child_process';
import { cpSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { isAbsolute } from 'node:path';
import { rollup } from 'rollup';
import { ENTRY_POINTS } from './entry-points.mjs';

const require = createRequire(import.meta.url);

/** Where tsc leaves one module for each source file, until they are bundled. */
const MODULES = 'dist/modules';
/** In the source, this module bundles the dashboard's page. In the package, it is the result. */
const PAGE_ASSETS = 'observability/dashboard/page/assets.js';

/** Code that entry points share goes into chunks, so a class is the same through each. The engine is one chunk. */
const LAYOUT = {
  chunkFileNames: 'chunks/[name].js',
  manualChunks: { limiter: [`./${MODULES}/limiter/index.js`] },
  hoistTransitiveImports: false,
  minifyInternalExports: false,
};

/** Bundlers let a package be missing only if its require() stands directly in a try block, not in a callback. */
const requireInPlace = {
  name: 'require-in-place',
  renderDynamicImport: ({ targetChunk }) => (targetChunk ? null : { left: 'require(', right: ')' }),
};

rmSync('dist', { recursive: true, force: true });
const tsc = [require.resolve('typescript/bin/tsc'), '--outDir', MODULES, '--declarationDir', 'dist/esm'];
execFileSync(process.execPath, tsc, { stdio: 'inherit' });
cpSync('dist/esm', 'dist/cjs', { recursive: true });

const assets = Object.entries(require(`../src/${PAGE_ASSETS}`));
const constants = assets.map(([name, text]) => `export const ${name} = ${JSON.stringify(text)};\n`);
writeFileSync(`${MODULES}/${PAGE_ASSETS}`, constants.join(''));

const names = ENTRY_POINTS.map(({ file }) => file.slice('./dist/esm/'.length, -'.js'.length));
const bundle = await rollup({
  input: Object.fromEntries(names.map((name) => [name, `./${MODULES}/${name}.js`])),
  external: (id) => !id.startsWith('.') && !isAbsolute(id),
  // tsc's helpers for decorators look for themselves on a top-level `this`, which a module does not have.
  onLog: (level, log, report) => log.code === 'THIS_IS_UNDEFINED' || report(level, log),
});
for (const [dir, type, options] of [
  ['dist/esm', 'module', { format: 'es' }],
  [
    'dist/cjs',
    'commonjs',
    { format: 'cjs', esModule: true, dynamicImportInCjs: false, plugins: [requireInPlace] },
  ],
]) {
  await bundle.write({ dir, ...LAYOUT, ...options });
  writeFileSync(`${dir}/package.json`, `${JSON.stringify({ type })}\n`);
}
rmSync(MODULES, { recursive: true });
