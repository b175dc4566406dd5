import { type RateLimitStrategy, takesPlace } from '../../core/strategy.js';
import { budgetKey, type LimitCharge } from '../charges/charge.js';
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

/** A charge that cannot be served yet, and the least that it has to wait. */
export interface Obstacle {
  readonly charge: LimitCharge;
  readonly waitMs: number;
}

interface Claim {
  readonly waiter: Waiter;
  readonly cost: number;
}

/** The waiters on each budget, in the order of their arrival. That order is the same in all, so none deadlock. */
export class Queues {
  private readonly byBudget = new Map<string, Claim[]>();
  /** The budgets on which each waiter has been queued. */
  private readonly budgetsOf = new Map<Waiter, Set<string>>();

  /** How many wait. */
  get size(): number {
    return this.budgetsOf.size;
  }

  /** Of the charges that would jump an earlier waiter, the one with the longest wait. */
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

  /** Queues a waiter on the budgets of these charges, and on no others. Returns false if there is no room. */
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
   * A waiter was admitted, and left `room`. Those next in line that fit in it go together, so that a queue is
   * not served at one round trip each. One that is refused after all takes its place again.
   */
  passOn(admitted: Waiter, charge: LimitCharge, room: number): void {
    const queue = this.byBudget.get(budgetKey(charge));
    if (!queue) return;
    while (queue.length > 0 && (queue[0].waiter === admitted || (room -= queue[0].cost) >= 0))
      queue.shift()!.waiter.wake();
    this.wakeFirst(budgetKey(charge));
  }

  /** The first in a queue is the one that asks the store. */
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
