import { setTimeout as delay } from 'node:timers/promises';

/** The most attempts after conflicts. Each conflict means that another process succeeded, so this is rarely reached. */
const MAX_ATTEMPTS = 100;
const ATTEMPTS_WITHOUT_PAUSE = 3;
const MAX_PAUSE_MS = 20;

/** An operation conflicted with another connection's and certainly had no effect, so it can be tried again. */
export class ConflictError extends Error {
  override readonly name: string = 'ConflictError';
}

/** An operation gave up waiting for another connection's lock. */
export class LockTimeoutError extends ConflictError {
  override readonly name: string = 'LockTimeoutError';
}

/**
 * Waits before retrying after a `ConflictError`. It rethrows any other error, and gives up after `MAX_ATTEMPTS`. The
 * pause is random, so that the processes that collided do not collide again.
 */
export async function backOff(error: unknown, attempt: number): Promise<void> {
  if (!(error instanceof ConflictError) || attempt >= MAX_ATTEMPTS) throw error;
  if (attempt <= ATTEMPTS_WITHOUT_PAUSE) return;
  await delay(Math.random() * Math.min(2 ** (attempt - ATTEMPTS_WITHOUT_PAUSE), MAX_PAUSE_MS));
}

/** Runs `work`, and retries it each time that it throws a `ConflictError`, up to `MAX_ATTEMPTS` times. */
export async function retryConflicts<T>(work: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work();
    } catch (error) {
      await backOff(error, attempt);
    }
  }
}
