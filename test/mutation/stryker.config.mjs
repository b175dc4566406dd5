// Usage: npm run test:mutation [-- --mutate src/strategies/token-bucket.ts]
import { readdirSync, readFileSync } from 'node:fs';
import jestConfig from '../../jest.config.js';

/** Every mutant loads its spec files again, and loading Nest or TypeORM takes longer than their tests. */
const SLOW_IMPORT =
  /^import (?!type )[^;]*'(@nestjs\/.*|typeorm|nestjs-rate-limits|.*\/support\/(app|servers\/index)\.js)';/m;

const specs = readdirSync('test/unit', { recursive: true })
  .map((name) => `test/unit/${name}`)
  .concat('test/contract/memory.spec.ts')
  .filter((path) => path.endsWith('.spec.ts') && !SLOW_IMPORT.test(readFileSync(path, 'utf8')));

export default {
  mutate: ['src/strategies/**/*.ts', 'src/limiter/**/*.ts'],
  testRunner: 'jest',
  jest: {
    config: {
      ...jestConfig,
      roots: ['<rootDir>/src', '<rootDir>/test'], // With `src`, jest can tell which specs reach a mutant.
      testRunner: './test/mutation/jest-circus-sparing.js',
      setupFilesAfterEnv: ['<rootDir>/test/mutation/no-shrinking.js'],
      testRegex: specs,
    },
  },
  coverageAnalysis: 'perTest',
  incremental: true, // A later run repeats only what a change can affect. `--force` repeats all.
  incrementalFile: 'coverage/mutation.json',
  concurrency: '100%',
  ignorePatterns: ['.release', 'dist', 'docs', 'bench', 'sample-app'],
  disableTypeChecks: false, // swc checks no types.
  cleanTempDir: 'always',
  reporters: ['progress-append-only', 'clear-text', 'html'],
  clearTextReporter: { logTests: false, reportTests: false },
  htmlReporter: { fileName: 'coverage/mutation.html' },
  thresholds: { high: 90, low: 80 },
};
