import { performance } from 'node:perf_hooks';

/**
 * Estimates the database server's time from its answers. The estimate is never ahead, and ignores this machine's date.
 */
export class ServerClock {
  /** The server's time minus `performance.now()`, or a little less. */
  private offsetMs = -Infinity;
  /** The duration of the quickest call so far, which is about one round trip. */
  roundTripMs = Infinity;

  get isKnown(): boolean {
    return this.offsetMs > -Infinity;
  }

  nowMs(): number {
    return Math.floor(performance.now() + this.offsetMs);
  }

  /**
   * Updates the estimate from an answer that has just arrived. `askedAtMs` is `performance.now()` when the call was
   * sent.
   */
  observe(serverMs: number, askedAtMs: number): void {
    this.roundTripMs = Math.min(this.roundTripMs, performance.now() - askedAtMs);
    // The server read its clock between the call and the answer, which bounds the offset on both sides.
    const leastMs = serverMs - performance.now();
    const mostMs = serverMs + 1 - askedAtMs;
    // Keep the highest lower bound so far. Start again if it exceeds the upper bound, as when the server's clock is set
    // back.
    this.offsetMs = this.offsetMs < mostMs ? Math.max(this.offsetMs, leastMs) : leastMs;
  }
}
