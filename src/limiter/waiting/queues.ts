import { type RateLimitStrategy, takesPlace } from '../../core/strategy.js';
import { budgetKey, type LimitCharge } from '../charges/charge.js';
import type { Waiter } from './waiter.js';

const MAX_PER_BUDGET = 1000;
const MAX_IN_ALL = 10_000;

/**
 * Returns the shortest time between admitting a queue's first call, which costs `first`, and having admitted
 * `total` units, including that call's.
 */
type Pace = (charge: LimitCharge, total: number, first: number) => number;

const byWindows: Pace = ({ limit, windowMs }, total) => (Math.ceil(total / limit) - 1) * windowMs;

const PACES: Record<RateLimitStrategy, Pace> = {
  fixedWindow: byWindows,
  slidingWindow: byWindows,
  tokenBucket: ({ limit, windowMs }, total, first) => Math.floor(((total - first) * windowMs) / limit),
  concurrency: () => 0,
};

/** A charge that cannot be admitted yet, and the shortest time that it will have to wait. */
export interface Obstacle {
  readonly charge: LimitCharge;
  readonly waitMs: number;
}

interface Claim {
  readonly waiter: Waiter;
  readonly cost: number;
}

/**
 * Keeps a queue of waiting calls for each budget. Every queue is sorted by arrival, so two calls that wait on
 * several budgets can never each be ahead of the other.
 */
export class Queues {
  private readonly byBudget = new Map<string, Claim[]>();
  /** The budgets on which each waiter has been queued. */
  private readonly budgetsOf = new Map<Waiter, Set<string>>();

  /** How many calls are waiting. */
  get size(): number {
    return this.budgetsOf.size;
  }

  /**
   * Finds the charges whose budgets have a waiter that arrived before `ticket`, and returns the one with the
   * longest wait. Returns undefined if no such waiter is ahead.
   */
  obstacleTo(charges: readonly LimitCharge[], ticket: number): Obstacle | undefined {
    let longest: Obstacle | undefined;
    for (const charge of charges) {
      const queue = charge.shadow || charge.cost === 0 ? undefined : this.byBudget.get(budgetKey(charge));
      if (!queue || queue[0].waiter.ticket >= ticket) continue;
      const waitMs = waitBehind(queue, charge, ticket);
      if (!longest || waitMs > longest.waitMs) longest = { charge, waitMs };
    }
    return longest;
  }

  /**
   * Queues a waiter on the budgets of these charges, and removes it from any others. Returns false if a queue
   * is full.
   */
  join(waiter: Waiter, charges: readonly LimitCharge[]): boolean {
    const before = this.budgetsOf.get(waiter);
    if (!before && this.size >= MAX_IN_ALL) return false;
    const keys = new Set(charges.map(budgetKey));
    for (const key of before ?? []) if (!keys.has(key)) this.remove(waiter, key);
    this.budgetsOf.set(waiter, keys);
    return charges.every((charge) => this.insert(waiter, charge));
  }

  leave(waiter: Waiter): void {
    for (const key of this.budgetsOf.get(waiter) ?? []) this.remove(waiter, key);
    this.budgetsOf.delete(waiter);
  }

  /**
   * Removes an admitted waiter from a budget's queue, and wakes together all the next waiters whose costs fit
   * in the `room` that is left, so that they need not ask the store one by one. Any that is then refused
   * rejoins the queue at its old position.
   */
  passOn(admitted: Waiter, charge: LimitCharge, room: number): void {
    const queue = this.byBudget.get(budgetKey(charge));
    if (!queue) return;
    while (queue.length > 0 && (queue[0].waiter === admitted || (room -= queue[0].cost) >= 0))
      queue.shift()!.waiter.wake();
    this.wakeFirst(budgetKey(charge));
  }

  /** Wakes the first waiter on a budget, so that it asks the store again. Deletes the queue if it is empty. */
  wakeFirst(key: string): void {
    const first = this.byBudget.get(key)?.[0];
    if (first) first.waiter.wake();
    else this.byBudget.delete(key);
  }

  wakeAll(): void {
    for (const waiter of this.budgetsOf.keys()) waiter.wake();
  }

  private insert(waiter: Waiter, charge: LimitCharge): boolean {
    const queue = this.byBudget.get(budgetKey(charge)) ?? [];
    const position = queue.findLastIndex((claim) => claim.waiter.ticket <= waiter.ticket);
    if (queue[position]?.waiter === waiter) return true;
    if (queue.length >= MAX_PER_BUDGET) return false;
    queue.splice(position + 1, 0, { waiter, cost: charge.cost });
    this.byBudget.set(budgetKey(charge), queue);
    return true;
  }

  private remove(waiter: Waiter, key: string): void {
    const queue = this.byBudget.get(key) ?? [];
    const position = queue.findIndex((claim) => claim.waiter === waiter);
    if (position >= 0) queue.splice(position, 1);
    if (position === 0) this.wakeFirst(key);
  }
}

function waitBehind(queue: readonly Claim[], charge: LimitCharge, ticket: number): number {
  if (takesPlace(charge) || charge.limit === 0) return 0;
  const [first] = queue;
  const total = queue.reduce(
    (sum, { waiter, cost }) => (waiter.ticket < ticket ? sum + cost : sum),
    charge.cost,
  );
  return first.waiter.asleepForMs + Math.max(0, PACES[charge.strategy](charge, total, first.cost));
}
