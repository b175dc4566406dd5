import { type RateLimitStore, STORE_FEATURES } from '../core/store.js';
import { STRATEGY_NAMES } from '../core/strategy.js';
import { BUDGET_CASES } from './contract/budget-cases.js';
import { COMMAND_CASES, readOwnClock } from './contract/command-cases.js';
import { EXAMPLE_CASES } from './contract/example-cases.js';
import { FEATURE_CASES } from './contract/feature-cases.js';
import { playRandomTrace } from './contract/random-trace.js';
import { RECORD_CASES } from './contract/record-cases.js';
import { Trial } from './contract/trial.js';

/** One test of a store. */
export interface StoreContractCase {
  /** The test's name, which says what the store must do. */
  readonly name: string;
  /** Runs the test. It rejects with an `AssertionError` if the store fails it. */
  readonly run: () => Promise<void>;
}

/**
 * Returns the tests that every store must pass, for use with any test runner. Each calls `createStore`, and
 * then opens and closes that store. Each uses new budgets, so the database need not be empty. A test of an
 * optional feature, or of records, passes at once if the store does not offer that.
 * @example
 * for (const { name, run } of storeContract(() => new MyStore(client))) test(name, run);
 */
export function storeContract(
  createStore: () => RateLimitStore | Promise<RateLimitStore>,
): StoreContractCase[] {
  const toCase = (
    name: string,
    body: (trial: Trial) => Promise<void>,
    hasClock = true,
  ): StoreContractCase => ({
    name,
    run: async () => Trial.run(await createStore(), body, hasClock),
  });
  return [
    ...Object.entries({ ...EXAMPLE_CASES, ...COMMAND_CASES }).map(([name, body]) => toCase(name, body)),
    ...STRATEGY_NAMES.flatMap((strategy) =>
      Object.entries(BUDGET_CASES).map(([name, body]) =>
        toCase(`${strategy}: ${name}`, (trial) => body(trial, strategy)),
      ),
    ),
    toCase('answers a random trace as the strategies do', (trial) => playRandomTrace(trial, [])),
    toCase('reads its own clock when the app has none', readOwnClock, false),
    ...STORE_FEATURES.flatMap((feature) =>
      Object.entries(FEATURE_CASES[feature]).map(([name, body]) =>
        toCase(`with ${feature}: ${name}`, async (trial) => {
          if (trial.offers(feature)) await body(trial);
        }),
      ),
    ),
    toCase('with any features: answers a random trace of them as the strategies do', async (trial) => {
      if (trial.store.features?.length) await playRandomTrace(trial, trial.store.features);
    }),
    ...Object.entries(RECORD_CASES).map(([name, body]) =>
      toCase(`with records: ${name}`, async (trial) => {
        if (trial.store.records) await body(trial.store.records, trial);
      }),
    ),
  ];
}
