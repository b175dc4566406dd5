import { budgetDigest } from '../../src/core/digest.js';
import type { RecordStore } from '../../src/core/records.js';
import { emptyState } from '../../src/core/state.js';
import { type RateLimitStore, STORE_FEATURES, type StoreCommand } from '../../src/core/store.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';
import { parseState, serializeState } from '../../src/stores/state-codec.js';
import { applyCommand } from '../../src/strategies/apply-command.js';
import { storeContract } from '../../src/testing/store-contract.js';

function memoryStore(): RateLimitStore {
  let memory: MemoryStore;
  return {
    features: STORE_FEATURES,
    open: async ({ clock }) => void (memory = new MemoryStore(1000, clock)),
    execute: async (command) => memory.execute(command),
    close: async () => memory.close(),
  };
}

function mapRecords(kept = (text: string) => text): RecordStore {
  const collections = { overrides: new Map(), overridesVersion: new Map(), figures: new Map() };
  return {
    put: async (collection, { id, text }) => void collections[collection].set(id, kept(text)),
    remove: async (collection, id) => void collections[collection].delete(id),
    list: async (collection) => [...collections[collection].values()],
  };
}

/** A store made of the public parts alone, as its users would write one. */
function textStore({ keyOf = budgetDigest, whileUnlocked = undefined as (() => unknown) | undefined } = {}) {
  const texts = new Map<string, string>();
  const store: RateLimitStore = {
    async execute(command) {
      const keys = command.charges.map(keyOf);
      const states = keys.map((key) => (texts.has(key) ? parseState(texts.get(key)!) : emptyState()));
      if (whileUnlocked) await whileUnlocked();
      const result = applyCommand(command, states, command.nowMs ?? Date.now());
      keys.forEach((key, index) => texts.set(key, serializeState(states[index])));
      return result;
    },
  };
  return store;
}

/** A store that knows the basic interface only: five commands, their fields, and outcomes with no `used`. */
function basicStore(): RateLimitStore {
  const store = textStore();
  return {
    async execute(command: StoreCommand) {
      if (!['consume', 'peek', 'refund', 'reset', 'block'].includes(command.kind))
        throw new Error('Unknown.');
      const charges = command.charges.map(
        ({ scope, client, strategy, limit, windowMs, cost, blockMs, shadow, lapsesAtMs }) => ({
          ...{ scope, client, limit, windowMs, cost, blockMs, shadow, lapsesAtMs },
          strategy: strategy === 'concurrency' ? ('slidingWindow' as const) : strategy,
        }),
      );
      const result = await store.execute({ ...command, charges });
      for (const outcome of result.outcomes) Reflect.deleteProperty(outcome, 'used');
      return result;
    },
  };
}

describe.each([
  ['the memory store', memoryStore],
  [
    'a store built on the exported parts',
    () => ({ ...textStore(), features: STORE_FEATURES, records: mapRecords() }),
  ],
])('%s', (_, createStore) => {
  for (const { name, run } of storeContract(createStore)) it(name, run);
});

describe('the contract', () => {
  async function failuresOf(createStore: () => RateLimitStore) {
    const failures: string[] = [];
    for (const { name, run } of storeContract(createStore)) await run().catch(() => failures.push(name));
    return failures;
  }

  it('catches a store that is not atomic', async () => {
    const failures = await failuresOf(() => textStore({ whileUnlocked: () => Promise.resolve() }));
    expect(failures).toContain('charges several limits together or not at all');
  });

  it('catches a store that ignores case in keys', async () => {
    const keyOf = ({ scope, client }) => (scope + client).toLowerCase();
    expect(await failuresOf(() => textStore({ keyOf }))).toEqual(['gives every string a budget of its own']);
  });

  it('passes a store that has only the basic interface', async () => {
    expect(await failuresOf(basicStore)).toEqual([]);
  });

  it.each(STORE_FEATURES)('catches a store that declares %s and lacks it', async (feature) => {
    const failures = await failuresOf(() => ({ ...basicStore(), features: [feature] }));
    expect(failures).toContainEqual(expect.stringMatching(`^with ${feature}:`));
    expect(failures).toContainEqual(expect.stringMatching('random trace of them'));
  });

  it('catches records that lose their trailing spaces', async () => {
    const failures = await failuresOf(() => ({
      ...textStore(),
      records: mapRecords((text) => text.trimEnd()),
    }));
    expect(failures).toEqual([expect.stringMatching('^with records: keeps any printable text')]);
  });
});
