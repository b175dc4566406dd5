import { describeError } from '../../../core/errors.js';
import type { LimiterPort } from '../limiter-port.js';
import type { StoreView } from '../views.js';

/** The number and latency of the store's answers in one minute. */
class Answers {
  count = 0;
  totalMs = 0;
  maxMs = 0;
}

/** Follows the store's latency and outages, as this process meets them. */
export class StoreHealth {
  private current = new Answers();
  private previous = new Answers();
  private outage: StoreView['outage'] = null;

  constructor(private readonly limiter: LimiterPort) {
    const { events, store } = limiter;
    const noteOutage = (error: unknown): void => {
      this.outage = { cause: describeError(error), startMs: limiter.now(), endMs: null };
    };
    if (store.outage) noteOutage(store.outage.cause);
    events.on('storeDown', noteOutage);
    events.on('storeUp', () => (this.outage &&= { ...this.outage, endMs: limiter.now() }));
    events.on('storeAnswered', (latencyMs) => {
      this.current.count++;
      this.current.totalMs += latencyMs;
      this.current.maxMs = Math.max(this.current.maxMs, latencyMs);
    });
  }

  age(minutesPassed: number): void {
    if (minutesPassed === 0) return;
    this.previous = minutesPassed === 1 ? this.current : new Answers();
    this.current = new Answers();
  }

  view(): StoreView {
    const { current, previous } = this;
    const { store, settings } = this.limiter;
    const count = current.count + previous.count;
    const meanMs = (current.totalMs + previous.totalMs) / count;
    return {
      shared: store.isShared,
      up: !store.outage,
      budgetsInMemory: store.budgetsInMemory,
      pendingBudgets: store.pendingBudgets,
      maxKeys: settings.maxKeys,
      latency: count > 0 ? { meanMs, maxMs: Math.max(current.maxMs, previous.maxMs) } : null,
      outage: this.outage,
    };
  }
}
