import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { report, run } from './run-command.mjs';

const NEEDED = ['LICENSE', 'README.md', 'package.json', 'dist/cjs/package.json', 'dist/esm/package.json'];
const COMPILED = /^dist\/(esm|cjs)\/.+\.(js|d\.ts)$/;

/** Builds and packs the checkout into an empty folder, and returns the tarball's path. */
export async function pack(checkout, folder) {
  await run(checkout, 'npm', 'pack', '--pack-destination', folder);
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz')),
  );
}

export async function checkTarball(checkout, tarball) {
  const files = (await run(checkout, 'tar', '-tzf', tarball)).match(/(?<=^package\/).+/gm);
  assert.deepEqual(files.filter((file) => !COMPILED.test(file)).sort(), NEEDED.toSorted());
  report('tarball', `${files.length} files: only the build, the manifest, the README and the licence`);

  await run(checkout, 'npx', '--no', '--', 'publint', '--strict', tarball);
  await run(checkout, 'npx', '--no', '--', 'attw', tarball);
  report('tarball', 'publint and attw are clean');
}
