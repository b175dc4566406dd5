import { setTimeout as sleep } from 'node:timers/promises';

/** Retries `attempt` until it stops throwing, and gives its value. Past the deadline, its last error is thrown. */
export async function eventually<T>(attempt: () => T | Promise<T>, timeoutMs = 20_000): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(25);
    }
  }
}
