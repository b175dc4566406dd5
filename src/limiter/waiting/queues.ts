import type { RateLimitStrategy } from '../../core/strategy.js';
import { budgetKey, type LimitCharge } from '../charge.js';
import type { Waiter } from './waiter.js';

const MAX_PER_BUDGET = 1000;
const MAX_IN_ALL = 10_000;

/** The least time from serving a cost of `first` to having served `total`, that one included. */
type Pace = (charge: LimitCharge, total: number, first: number) => number;

const byWindows: Pace = ({ limit, windowMs }, total) => (Math.ceil(total / limit) - 1) * windowMs;

const PACES: Record<RateLimitStrategy, Pace> = {
  fixedWindow: byWindows,
  slidingWindow: byWindows,
  tokenBucket: ({ limit, windowMs }, total, first) => Math.floor(((total - first) * windowMs) / limit),
  concurrency: () => 0,
};

/** A charge that others are waiting ahead of, and the least that it would wait behind them. */
export interface Obstacle {
  readonly charge: LimitCharge;
  readonly waitMs: number;
}

/** The waiters on each budget, in the order of their arrival. Each is in one queue at a time. */
export class Queues {
  private readonly byBudget = new Map<string, Waiter[]>();
  /** How many wait. */
  size = 0;

  get isEmpty(): boolean {
    return this.size === 0;
  }

  /** Of the charges that would jump an earlier waiter, the one with the longest wait. */
  obstacleTo(charges: readonly LimitCharge[], ticket: number): Obstacle | undefined {
    let longest: Obstacle | undefined;
    for (const charge of charges) {
      const queue = charge.shadow || charge.cost === 0 ? undefined : this.byBudget.get(budgetKey(charge));
      if (!queue || queue[0].ticket >= ticket) continue;
      const waitMs = waitBehind(queue, charge, ticket);
      if (!longest || waitMs > longest.waitMs) longest = { charge, waitMs };
    }
    return longest;
  }

  /** Moves a waiter to a budget's queue. Returns false if there is no room. */
  join(waiter: Waiter, charge: LimitCharge): boolean {
    if (waiter.queuedOn === charge) return true;
    this.leave(waiter);
    const queue = this.byBudget.get(budgetKey(charge)) ?? [];
    if (queue.length >= MAX_PER_BUDGET || this.size >= MAX_IN_ALL) return false;
    queue.splice(queue.findLastIndex(({ ticket }) => ticket < waiter.ticket) + 1, 0, waiter);
    this.byBudget.set(budgetKey(charge), queue);
    waiter.queuedOn = charge;
    this.size++;
    return true;
  }

  /** If it was the first, the next gets its turn. */
  leave(waiter: Waiter): void {
    if (!waiter.queuedOn) return;
    const key = budgetKey(waiter.queuedOn);
    const queue = this.byBudget.get(key)!;
    const place = queue.indexOf(waiter);
    queue.splice(place, 1);
    waiter.queuedOn = undefined;
    this.size--;
    if (queue.length === 0) this.byBudget.delete(key);
    else if (place === 0) queue[0].wake();
  }

  wakeFirstOn(charge: LimitCharge): void {
    this.byBudget.get(budgetKey(charge))?.[0].wake();
  }

  wakeAll(): void {
    for (const queue of this.byBudget.values()) for (const waiter of queue) waiter.wake();
  }
}

function waitBehind(queue: readonly Waiter[], charge: LimitCharge, ticket: number): number {
  if (charge.strategy === 'concurrency' || charge.limit === 0) return 0;
  const [first] = queue;
  let total = charge.cost;
  for (const waiter of queue) if (waiter.ticket < ticket) total += waiter.queuedOn!.cost;
  return first.asleepForMs + Math.max(0, PACES[charge.strategy](charge, total, first.queuedOn!.cost));
}
