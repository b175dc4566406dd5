import { performance } from 'node:perf_hooks';

/** What the replies of a Redis server have shown of its clock, in which a call's deadline is given. */
export class DeadlineClock {
  /** The server's time less `performance.now()`. Until it is known, every call is late, and learns it. */
  private offsetMs = -Infinity;

  observe(serverMs: number): void {
    this.offsetMs = serverMs - performance.now();
  }

  /**
   * The last moment at which to apply a call whose caller has waited since `sinceMs`. The limiter gives up a
   * little before the timeout, or after it if the event loop stalled. So the deadline is early, and an
   * overdue call gets a short one of its own. That grows with its `lateCalls`, until it covers the round trip.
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
