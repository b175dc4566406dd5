import { applyCommand, budgetDigest, emptyState, parseState, serializeState } from 'nestjs-rate-limits';
import type { RateLimitStore } from 'nestjs-rate-limits';
import { storeContract } from 'nestjs-rate-limits/testing';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';

function memoryStore(): RateLimitStore {
  let memory: MemoryStore;
  return {
    open: async ({ clock }) => void (memory = new MemoryStore(1000, clock)),
    execute: async (command) => memory.execute(command),
    close: async () => memory.close(),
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

describe.each([
  ['the memory store', memoryStore],
  ['a store built on the exported parts', () => textStore()],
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
});
