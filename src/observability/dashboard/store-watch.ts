import { describeError } from '../../core/errors.js';
import type { Limiter } from '../../limiter/limiter.js';

/** The health of the store, as the page shows it. */
export interface StoreView {
  readonly shared: boolean;
  readonly up: boolean;
  readonly budgetsInMemory: number;
  /** Over this minute and the last. Null if the store was not asked. */
  readonly latency: { readonly meanMs: number; readonly maxMs: number } | null;
  /** The latest outage, which has no end while it lasts. */
  readonly outage: Outage | null;
}

interface Outage {
  readonly cause: string;
  readonly startMs: number;
  endMs: number | null;
}

class Answers {
  count = 0;
  totalMs = 0;
  maxMs = 0;
}

/** Follows the store's latency and outages. */
export class StoreWatch {
  private current = new Answers();
  private previous = new Answers();
  private outage: Outage | null = null;

  constructor(private readonly limiter: Limiter) {
    limiter.events.on('storeAnswered', (latencyMs) => {
      this.current.count++;
      this.current.totalMs += latencyMs;
      this.current.maxMs = Math.max(this.current.maxMs, latencyMs);
    });
    limiter.events.on('storeDown', (error) => {
      this.outage = { cause: describeError(error), startMs: limiter.now(), endMs: null };
    });
    limiter.events.on('storeUp', () => {
      if (this.outage) this.outage.endMs = limiter.now();
    });
  }

  nextMinute(): void {
    this.previous = this.current;
    this.current = new Answers();
  }

  view(): StoreView {
    const { current, previous, limiter } = this;
    const count = current.count + previous.count;
    const meanMs = (current.totalMs + previous.totalMs) / count;
    return {
      shared: limiter.ledger.shared !== undefined,
      up: !limiter.ledger.outage,
      budgetsInMemory: limiter.ledger.budgetsInMemory,
      latency: count > 0 ? { meanMs, maxMs: Math.max(current.maxMs, previous.maxMs) } : null,
      outage: this.outage,
    };
  }
}
