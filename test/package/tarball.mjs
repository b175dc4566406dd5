import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join, posix } from 'node:path';
import { report, run } from './run-command.mjs';

const NEEDED = ['LICENSE', 'README.md', 'package.json', 'dist/cjs/package.json', 'dist/esm/package.json'];
const COMPILED = /^dist\/(esm|cjs)\/.+\.(js|d\.ts)$/;
/** The manual, and the source of the sample app, which it links to. */
const MANUAL = /^(docs|sample-app(?!\/dist))\//;

/** Builds and packs the checkout into an empty folder, and returns the tarball's path. */
export async function pack(checkout, folder) {
  await run(checkout, 'npm', 'pack', '--pack-destination', folder);
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz')),
  );
}

/** Every page's relative links lead to packed files, and every tarball that a page names is this one. */
function checkPages(checkout, tarball, files) {
  for (const page of files.filter((file) => file.endsWith('.md'))) {
    const text = readFileSync(join(checkout, page), 'utf8');
    for (const href of text.match(/(?<=\]\()[^):#]+(?=[)#])/g) ?? []) {
      const target = posix.join(posix.dirname(page), href);
      const isPacked = files.some((file) => file === target || file.startsWith(`${target}/`));
      assert.ok(isPacked, `${page} links to ${href}, which is not in the package.`);
    }
    for (const name of text.match(/nestjs-rate-limits-\S+?\.tgz/g) ?? [])
      assert.equal(name, basename(tarball), `${page} names another version.`);
  }
}

export async function checkTarball(checkout, tarball) {
  const files = (await run(checkout, 'tar', '-tzf', tarball)).match(/(?<=^package\/).+/gm);
  assert.deepEqual(
    files.filter((file) => !COMPILED.test(file) && !MANUAL.test(file)).sort(),
    NEEDED.toSorted(),
  );
  report('tarball', `${files.length} files: only the build, the manifest, the manual and the licence`);
  checkPages(checkout, tarball, files);
  report('tarball', "the manual's links work where it is installed");

  await run(checkout, 'npx', '--no', '--', 'publint', '--strict', tarball);
  await run(checkout, 'npx', '--no', '--', 'attw', tarball);
  report('tarball', 'publint and attw are clean');
}
