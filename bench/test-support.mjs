import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);
require('../test/support/register.js');

/** Loads one of the TypeScript helpers that the benchmark shares with the tests. */
export const testSupport = (name) => require(`../test/support/${name}.ts`);
