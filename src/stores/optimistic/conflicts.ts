import { setTimeout as delay } from 'node:timers/promises';

/** Every lost attempt is another process's progress, so this is reached only under extreme contention. */
const MAX_ATTEMPTS = 100;
const ATTEMPTS_WITHOUT_PAUSE = 3;
const MAX_PAUSE_MS = 20;

/** The work lost to another connection's and certainly took no effect, so it can be tried again. */
export class ConflictError extends Error {
  override readonly name: string = 'ConflictError';
}

/** The work gave up waiting for another connection's lock. */
export class LockTimeoutError extends ConflictError {
  override readonly name: string = 'LockTimeoutError';
}

/**
 * Waits before the attempt that follows a lost one, or throws `error` if there should be none. Pauses are
 * random, so that the processes that collided do not collide again.
 */
export async function backOff(error: unknown, attempt: number): Promise<void> {
  if (!(error instanceof ConflictError) || attempt >= MAX_ATTEMPTS) throw error;
  if (attempt <= ATTEMPTS_WITHOUT_PAUSE) return;
  await delay(Math.random() * Math.min(2 ** (attempt - ATTEMPTS_WITHOUT_PAUSE), MAX_PAUSE_MS));
}

/** Runs `work`, and again for as long as it loses to other connections. */
export async function retryConflicts<T>(work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      await backOff(error, attempt);
    }
  }
}
