// Fails if files in `src` import each other in a cycle. Imports of types count, since a reader has to follow them too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import ts from 'typescript';

const files = readdirSync('src', { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => join('src', name));

function importsOf(file) {
  return ts
    .preProcessFile(readFileSync(file, 'utf8'))
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName }) => join(dirname(file), fileName.replace(/\.js$/, '.ts')))
    .filter((imported) => files.includes(imported));
}

const visited = new Set();

/** Follows the imports of `file`, depth first. `importers` is the chain of files that led to it. */
function visit(file, importers) {
  if (importers.includes(file)) {
    console.error(`Import cycle: ${[...importers.slice(importers.indexOf(file)), file].join(' -> ')}`);
    process.exitCode = 1;
  } else if (!visited.has(file)) {
    visited.add(file);
    for (const imported of importsOf(file)) visit(imported, [...importers, file]);
  }
}

for (const file of files) visit(file, []);
