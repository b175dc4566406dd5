const { exports: entryPoints, name } = require('./package.json');

/** Tests and the sample app import the package by its name, and get the source. */
const sources = Object.entries(entryPoints)
  .filter(([, targets]) => targets.import)
  .map(([path, targets]) => [
    `^${name}${path.slice(1)}$`,
    targets.import.replace('./dist/esm', '<rootDir>/src').replace(/\.js$/, '.ts'),
  ]);

const ESM_ONLY = [
  '@nestjs',
  'path-to-regexp',
  'content-disposition',
  'mercurius',
  'quick-lru',
  'cookie',
  'postgres',
];

/** Each spec file loads its imports anew. These are large, and many files import them only for tests that are skipped. */
const LOADED_ON_USE = [
  'typeorm',
  'redis',
  'ioredis',
  'pg',
  'mysql2',
  'mysql2/promise',
  'mongodb',
  'playwright-core',
  'supertest',
  '@nestjs/testing',
  '@nestjs/platform-fastify',
];

module.exports = {
  roots: ['<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  testTimeout: 60_000,
  // Jest's sandbox makes each read of a global slow, and the property tests read this one millions of times.
  sandboxInjectedGlobals: ['Math'],
  setupFiles: ['reflect-metadata'],
  reporters: ['default', '<rootDir>/test/support/left-out-reporter.js'],
  moduleNameMapper: { ...Object.fromEntries(sources), '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1'] },
  transformIgnorePatterns: [`/node_modules/(?!(.*/node_modules/)?(${ESM_ONLY.join('|')})/)`],
  transform: {
    '\\.[mc]?[jt]s$': [
      '@swc/jest',
      {
        module: { lazy: LOADED_ON_USE },
        jsc: {
          target: 'es2022',
          parser: { syntax: 'typescript', decorators: true },
          transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
        },
      },
    ],
  },
};
