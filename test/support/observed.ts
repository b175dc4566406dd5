import { once } from 'node:events';
import { connect } from 'node:net';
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

/** Announces an upload of 200 MB and sends its start. Resolves with the answer once the server has hung up. */
export async function beginUpload(url: string, path: string) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  let answer = '';
  socket.on('data', (chunk) => (answer += chunk));
  socket.write(
    `POST ${path} HTTP/1.1\r\nHost: shop\r\nContent-Type: video/mp4\r\nContent-Length: 200000000\r\n\r\nstart`,
  );
  await once(socket, 'close');
  return answer;
}
