import { AsyncResource } from 'node:async_hooks';

/** Node takes a longer delay, which is 25 days, for 1 ms. */
export const MAX_DELAY_MS: number = 2 ** 31 - 1;

/**
 * Makes timers in the async context in which it was itself made, at start-up. A timer made in a request's
 * context would keep that request alive.
 */
export class Timers {
  private readonly context = new AsyncResource('RateLimitTimer');

  /** The timer keeps no process alive, unless the caller `ref`s it. */
  after(delayMs: number, action: () => void): NodeJS.Timeout {
    return this.context.runInAsyncScope(() => setTimeout(action, Math.min(delayMs, MAX_DELAY_MS))).unref();
  }
}
