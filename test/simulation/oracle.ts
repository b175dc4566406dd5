import { DAY_MS, time } from './time.js';

/** A prefetched unit was recorded at most this long before its request. */
const PREFETCH_AGE_MS = 1000;

/** When a call began or ended. `order` tells apart the moments of one millisecond. */
export interface Moment {
  ms: number;
  order: number;
}

let order = 0;
export const now = (): Moment => ({ ms: time.nowMs, order: ++order });

/** A cost that a caller was granted, at some moment between `from` and `to`. */
export interface Grant {
  process: number;
  cost: number;
  /** The cost before any refund or settlement. */
  readonly fullCost: number;
  from: Moment;
  to: Moment;
  /** The maximum that it was admitted under. A higher settlement has none. */
  limit?: number;
  /** It was decided by the store, and so is known to be recorded there. */
  isRecorded: boolean;
  /** A reset certainly came after it. */
  isReset?: boolean;
  /** It was admitted while its own process awaited a reset, so either of the two may count as the earlier. */
  overlapsReset?: boolean;
}

export class Violation extends Error {}

/**
 * What one budget must hold, worked out from the callers' side alone. A caller cannot see the exact moment at
 * which its call was counted, so the oracle gives a least and a most, which are mostly equal.
 */
export class BudgetOracle {
  readonly grants: Grant[] = [];
  /** The costs of callers' commands that were never answered. The store may hold that much more. */
  unanswered = 0;
  /** The costs of callers' commands that were answered too slowly to be sure of. The limiter may undo them. */
  answeredLate = 0;
  /** The costs of degraded checks. The store may have admitted one that was overtaken, which is then undone. */
  degraded = 0;
  /** When the store last applied a reset. */
  resetOrder = 0;
  /** A reset was applied after its caller had given up, so even that process may have held prefetched units. */
  hadLateReset = false;
  /** A charge on this budget, with which to read it from the store. */
  charge: any;
  isOverridden = false;

  constructor(
    readonly name: string,
    readonly policy: any,
    private readonly processes: number,
  ) {}

  /** The first promise: what stands in one process is within the limit. */
  checkAdmission(grant: Grant, storedUsed: number): void {
    const own = this.grants.filter(
      ({ process, limit, to }) =>
        process === grant.process && (limit !== undefined || to.order < grant.from.order),
    );
    const limit = Math.max(...own.map(({ limit = 0, to }) => (to.order > grant.from.order ? limit : 0)));
    const standing = this.least(own);
    if (grant.cost > 0 && standing > limit)
      this.fail(`${standing} stand in one process, on a limit of ${limit}`);

    // A lease lapses in the store while it cannot be renewed.
    if (this.policy.strategy === 'concurrency') return;
    const recorded = this.least(this.grants.filter(({ isRecorded }) => isRecorded));
    if (storedUsed < recorded)
      this.fail(`${recorded} were admitted as recorded, and the store has ${storedUsed}`);
    const isWindow = (this.policy.strategy ?? 'fixedWindow') === 'fixedWindow';
    const inAll = this.least(
      this.grants.filter(({ isRecorded, limit }) => isRecorded && limit !== undefined),
    );
    if (isWindow && !this.isOverridden && inAll > this.policy.maxRequests)
      this.fail(`${inAll} were admitted by the store in one window`);
  }

  /** The second and third promises. Returns whether the count could be checked exactly. */
  checkStored(used: number, allowance = 0): boolean {
    const [least, most] = [this.least(this.grants), this.most() + allowance];
    if (used < least || used > most)
      this.fail(`the store holds ${used}, and should hold ${least === most ? least : `${least} to ${most}`}`);
    return least === most;
  }

  private least(grants: Grant[]): number {
    const { prefetch = 0, strategy } = this.policy;
    const earlyMs = strategy === undefined || !prefetch ? 0 : PREFETCH_AGE_MS;
    const isLive = ({ from, overlapsReset }: Grant) => from.order > this.resetOrder && !overlapsReset;
    const live = grants.filter(isLive);
    // What is given back after a reset comes out of the new budget.
    const before = this.grants.filter((grant) => !isLive(grant));
    const slack = sum(before, (grant) => grant.fullCost - grant.cost);
    const afterReset = this.resetOrder > 0 ? slack + this.unseenAtReset() : 0;
    if (this.isQuickBucket) return this.replayBucket(live, earlyMs) - afterReset - this.overRefunded;
    return (
      sum(live, ({ cost, from }) => (this.lapseOf(from.ms - earlyMs) > time.nowMs ? cost : 0)) - afterReset
    );
  }

  /** The units that were recorded before a reset, but belonged to no caller: prefetched, late or overtaken. */
  private unseenAtReset(): number {
    const holders = this.hadLateReset ? this.processes : this.processes - 1;
    return this.answeredLate + this.degraded + 2 * (this.policy.prefetch ?? 0) * holders;
  }

  private most(): number {
    if (this.policy.strategy === 'concurrency') return sum(this.grants, ({ cost }) => cost) + this.unanswered;
    const live = this.grants.filter(({ isReset }) => !isReset);
    if (this.isQuickBucket) return sum(live, ({ fullCost }) => fullCost) + this.unanswered + this.strayTokens;
    return sum(live, ({ cost, to }) => (this.lapseOf(to.ms) > time.nowMs ? cost : 0)) + this.unanswered;
  }

  /** A bucket gives back only what has not refilled, so a refund of a prefetched unit can fall short. */
  private get strayTokens(): number {
    return this.policy.prefetch || this.answeredLate ? this.policy.maxRequests : 0;
  }

  /** A bucket cannot tell exactly how much of a charge has refilled, so a refund may give back some that has. */
  private get overRefunded(): number {
    const undone = this.answeredLate + (this.policy.prefetch ?? 0) * this.processes;
    return sum(this.grants, ({ fullCost, cost }) => fullCost - cost) + undone;
  }

  private get isQuickBucket(): boolean {
    return this.policy.strategy === 'tokenBucket' && this.policy.windowSeconds < 60;
  }

  private lapseOf(atMs: number): number {
    const { strategy, period, windowSeconds, resolutionSeconds = 0.001 } = this.policy;
    const windowMs = period ? DAY_MS : windowSeconds * 1000;
    if (strategy === 'concurrency' || strategy === 'tokenBucket') return Infinity;
    if (strategy === undefined) return (Math.floor(atMs / windowMs) + 1) * windowMs;
    const stepMs = resolutionSeconds * 1000;
    return Math.ceil((atMs + windowMs) / stepMs) * stepMs;
  }

  /** The least that a bucket still owes. Each process repays what it admitted alone, so each has its own sum. */
  private replayBucket(grants: Grant[], earlyMs: number): number {
    const perMs = (this.isOverridden ? 400 : this.policy.maxRequests) / (this.policy.windowSeconds * 1000);
    const owedBy = (process: number) => {
      let [owed, lastMs] = [0, 0];
      for (const grant of grants.toSorted((a, b) => a.from.ms - b.from.ms)) {
        if (grant.process !== process) continue;
        owed = Math.max(0, owed - (grant.from.ms - lastMs) * perMs) + grant.cost;
        lastMs = grant.from.ms;
      }
      return Math.floor(owed - (time.nowMs + earlyMs - lastMs) * perMs);
    };
    return Math.max(...Array.from({ length: this.processes }, (_, process) => owedBy(process)));
  }

  private fail(message: string): never {
    throw new Violation(`${this.name}: ${message}`);
  }
}

function sum(grants: Grant[], amountOf: (grant: Grant) => number): number {
  return grants.reduce((total, grant) => total + amountOf(grant), 0);
}
