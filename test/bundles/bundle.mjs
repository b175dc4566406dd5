// Bundles and minifies an app in the working directory, to out/main.js. Arguments: the bundler, the entry.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

const [bundler, entry] = process.argv.slice(2);

const isInstalled = (request) => existsSync(`node_modules/${request.match(/^(@[^/]+\/)?[^/]+/)[0]}`);

/** Takes in Nest and TypeORM too, so that their classes lose their names. */
async function esbuild() {
  const { build } = await import('esbuild');
  // Those two import packages of their own choosing, which their users must leave out of any bundle.
  const leaveOutTheirPeers = ({ path, importer }) =>
    /node_modules\/(@nestjs|typeorm)\//.test(importer) && !isInstalled(path) ? { external: true } : undefined;
  await build({
    entryPoints: [entry],
    outfile: 'out/main.js',
    bundle: true,
    minify: true,
    platform: 'node',
    // Each loads a binary from its own folder.
    external: ['sql.js', '@node-rs/xxhash'],
    // As ES modules, they read the URL of their file.
    define: { 'import.meta.url': JSON.stringify(`file://${resolve('out/main.js')}`) },
    plugins: [{ name: 'peers', setup: (on) => on.onResolve({ filter: /^[^./]/ }, leaveOutTheirPeers) }],
  });
}

/** Takes in only the app and this package, since its minifier needs minutes for the rest. */
async function webpack() {
  const { default: compile } = await import('webpack');
  const isOthers = (request) => /^[^./]/.test(request) && !request.startsWith('nestjs-rate-limits');
  const stats = await promisify(compile)({
    entry,
    mode: 'production',
    target: 'node20',
    output: { path: resolve('out') },
    externals: async ({ request }) =>
      isOthers(request) && isInstalled(request) ? `commonjs ${request}` : undefined,
  });
  if (stats.hasErrors()) throw new Error(stats.toString('errors-only'));
}

await { esbuild, webpack }[bundler]();
