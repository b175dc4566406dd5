import { setTimeout as delay } from 'node:timers/promises';
import type { StoreCommand } from '../../core/store.js';

/** For a `Batcher` in front of the loop. Two smaller batches would cost the server more than their overlap saves. */
export const BATCHING = { minBatchSize: 16, isUnordered: true } as const;
/** How long a store that closes waits for work that no caller is waiting for. */
const CLOSE_GRACE_MS = 200;

/** Waits for a store's work to end, or until nobody waits for the commands that it has in flight. */
export async function windDown(
  work: readonly (Promise<unknown> | undefined)[],
  commandsInFlight: () => readonly StoreCommand[],
): Promise<void> {
  const finished = Promise.allSettled(work);
  while (!(await Promise.race([finished, delay(CLOSE_GRACE_MS, false, { ref: false })]))) {
    if (commandsInFlight().every(({ abandoned }) => abandoned)) break;
  }
}
