// Usage: npm run test:mutation [-- --mutate src/strategies/token-bucket.ts]. TEST_SAMPLE=1 mutates a sample of lines.
import { readdirSync, readFileSync } from 'node:fs';
import jestConfig from '../../jest.config.js';

/** Every mutant loads its spec files again, and loading Nest or TypeORM takes longer than their tests. */
const SLOW_IMPORT =
  /^import (?!type )[^;]*'(@nestjs\/.*|typeorm|nestjs-rate-limits|.*\/support\/(app|servers\/index)\.js)';/m;

const specs = readdirSync('test/unit', { recursive: true })
  .map((name) => `test/unit/${name}`)
  .concat('test/contract/memory.spec.ts')
  .filter((path) => path.endsWith('.spec.ts') && !SLOW_IMPORT.test(readFileSync(path, 'utf8')));

const sources = ['src/strategies', 'src/limiter']
  .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`))
  .filter((path) => path.endsWith('.ts'));

/** Every 10th line of the outage and prefetch code, and every 50th of the rest, as Stryker's ranges. */
function sampleOf(path) {
  const step = /^src.limiter.(shared|write-back|prefetch)/.test(path) ? 10 : 50;
  const count = Math.floor(readFileSync(path, 'utf8').split('\n').length / step);
  return Array.from({ length: count }, (_, index) => `${path}:${(index + 1) * step}-${(index + 1) * step}`);
}

export default {
  mutate: process.env.TEST_SAMPLE ? sources.flatMap(sampleOf) : sources,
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
