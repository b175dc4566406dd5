import { performance } from 'node:perf_hooks';

/** An estimate of the server's time that is never ahead of it, and owes nothing to this machine's date. */
export class ServerClock {
  /** The server's time minus `performance.now()`, or a little less. */
  private offsetMs = -Infinity;
  /** The time that the quickest answer took, which is about one round trip. */
  roundTripMs = Infinity;

  get isKnown(): boolean {
    return this.offsetMs > -Infinity;
  }

  nowMs(): number {
    return Math.floor(performance.now() + this.offsetMs);
  }

  /** Learns from an answer that has just come, to a call made when `performance.now()` was `askedAtMs`. */
  observe(serverMs: number, askedAtMs: number): void {
    this.roundTripMs = Math.min(this.roundTripMs, performance.now() - askedAtMs);
    // The server read its clock between the call and the answer, which bounds the offset on both sides.
    const leastMs = serverMs - performance.now();
    const mostMs = serverMs + 1 - askedAtMs;
    // The quickest answer gives the best estimate. That is kept until the server's clock proves it ahead.
    this.offsetMs = this.offsetMs < mostMs ? Math.max(this.offsetMs, leastMs) : leastMs;
  }
}
