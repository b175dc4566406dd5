// Compiles each program in test/types against the built package, as an ES module and as CommonJS.
// A line that must not compile is marked with @ts-expect-error.
import { readdirSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { compileTogether } from './compile.mjs';

const FOLDER = 'test/types';

// Each program declares its own RateLimitTypes, so no two can be compiled together. The two builds have
// separate declarations, so both forms of one program can.
const errors = readdirSync(FOLDER).flatMap((name) => {
  const page = `${FOLDER}/${name}`;
  const source = { page, line: 0, text: readFileSync(page, 'utf8') };
  return compileTogether(new Map(['mts', 'cts'].map((type) => [resolve(`program.${type}`), source])));
});

console.log(errors.join('\n') || `The programs in ${FOLDER} compile, and their wrong lines do not.`);
process.exitCode = errors.length > 0 ? 1 : 0;
