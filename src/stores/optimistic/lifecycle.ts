import { setTimeout as delay } from 'node:timers/promises';
import type { StoreCommand } from '../../core/store.js';

/** While a store closes, how often it checks whether any caller still waits. If none does, it stops waiting too. */
const CLOSE_GRACE_MS = 200;

/** Waits until `work` has settled, or until every command in flight has been abandoned by its caller. */
export async function windDown(
  work: readonly (Promise<unknown> | undefined)[],
  commandsInFlight: () => readonly StoreCommand[],
): Promise<void> {
  const finished = Promise.allSettled(work);
  while (!(await Promise.race([finished, delay(CLOSE_GRACE_MS, false, { ref: false })]))) {
    if (commandsInFlight().every(({ abandoned }) => abandoned)) break;
  }
}
