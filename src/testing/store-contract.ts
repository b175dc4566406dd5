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
  /** What the store must do. */
  readonly name: string;
  /** Rejects with an `AssertionError` if it does not. */
  readonly run: () => Promise<void>;
}

/**
 * The tests that every store passes, for any test runner. Each case calls `createStore`, then opens and
 * closes that store. It keeps to budgets of its own, so the database need not be empty. A case for a feature,
 * or for records, asks nothing of a store that does not offer them.
 *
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
