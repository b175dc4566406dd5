import { performance } from 'node:perf_hooks';

/** Tracks a Redis server's clock from its replies, so that a call's deadline can be given in the server's time. */
export class DeadlineClock {
  /**
   * The server's time minus `performance.now()`. Until it is known every deadline is 0, so the first call only learns
   * it.
   */
  private offsetMs = -Infinity;

  observe(serverMs: number): void {
    this.offsetMs = serverMs - performance.now();
  }

  /**
   * Returns the server time after which Redis must not apply a call whose caller has waited since `sinceMs`. That is at
   * nine tenths of the timeout, before the limiter gives up. A call that is already overdue, as after a stalled event
   * loop, gets a short deadline from now, which grows with `lateCalls` until it covers the round trip.
   */
  deadlineMs(sinceMs: number, timeoutMs: number, lateCalls = 0): number {
    const marginMs = timeoutMs / 10;
    const dueMs = Math.max(
      sinceMs + timeoutMs - marginMs,
      performance.now() + marginMs * Math.max(1, lateCalls),
    );
    return Math.max(0, Math.ceil(dueMs + this.offsetMs));
  }
}
