import { AsyncResource } from 'node:async_hooks';

/** The longest delay that `setTimeout` accepts, about 25 days. Node replaces a longer one with 1 ms. */
export const MAX_DELAY_MS: number = 2 ** 31 - 1;

/**
 * Creates timers in the async context in which this object was constructed, normally at start-up. A timer
 * created in a request's context would keep that request in memory through `AsyncLocalStorage`.
 */
export class Timers {
  private readonly context = new AsyncResource('RateLimitTimer');

  /**
   * Calls `action` after `delayMs`. The timer does not keep the process alive, unless the caller calls `ref()`
   * on it.
   */
  after(delayMs: number, action: () => void): NodeJS.Timeout {
    return this.context.runInAsyncScope(() => setTimeout(action, Math.min(delayMs, MAX_DELAY_MS))).unref();
  }
}
