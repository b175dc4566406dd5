import type { RateLimitService, RateLimitStore } from 'nestjs-rate-limits';
import { STORE_FEATURES } from '../../src/core/store.js';
import { MemoryStore } from '../../src/stores/memory/memory-store.js';

/** A shared store that lists the kind of each command it gets. */
export function countingStore() {
  const memory = new MemoryStore(1000, undefined, () => {});
  const commands: string[] = [];
  const storage: RateLimitStore = {
    features: STORE_FEATURES,
    async execute(command) {
      commands.push(command.kind);
      return memory.execute(command);
    },
    close: async () => memory.close(),
  };
  return { storage, commands };
}

/** The types of the events from here on. */
export function eventsOf(service: RateLimitService) {
  const types: string[] = [];
  service.events.subscribe(({ type }) => types.push(type));
  return types;
}
