import { TRAITS } from '../../core/strategy.js';
import type { LimitCharge, Lot } from '../charges/charge.js';

const RATE_WINDOW_MS = 1000;

/**
 * Holds the units of one budget that this process has prefetched, and measures how fast the client uses them.
 * It does no I/O.
 */
export class Stock {
  /** How many prefetched units are unused, in all lots together. */
  units = 0;
  /**
   * Units that have left their lot but are not settled: they are being refunded to the store, or are reserved
   * for a request that another limit may still refuse.
   */
  unitsAway = 0;
  /** The prefetch command that is in flight for this budget, if any. */
  taking: Promise<void> | undefined = undefined;
  /** Resolves when all the units that are on their way back have reached the store, or the backlog. */
  returning: Promise<void> | undefined = undefined;
  /**
   * How many peeks, resets and blocks of this budget are under way. While any is, no units are prefetched or
   * used.
   */
  pauses = 0;

  /**
   * The decisions still awaited by requests that have reserved units here. A refusal returns its units to the
   * stock.
   */
  readonly borrowers = new Set<Promise<unknown>>();

  /** The lots that have units left, oldest first. A lot is the units that one command took from the store. */
  private lots: Lot[] = [];
  private usedThisSecond = 0;
  private usedLastSecond = 0;
  private secondStartMs = -Infinity;
  private secondStartRealMs = -Infinity;

  /** `charge` is a charge on this budget, which is copied to make the refunds of unused units. */
  constructor(private readonly charge: LimitCharge) {}

  /** An estimate of how many units the client has used in the last second. */
  get recentUse(): number {
    return Math.max(this.usedThisSecond, this.usedLastSecond);
  }

  /**
   * Adds a cost to the count behind `recentUse`. `clockMs` is the time by the app's `clock`, or 0 if it has
   * none, and `realMs` is `performance.now()`.
   */
  noteUse(cost: number, clockMs: number, realMs: number): void {
    const elapsedMs = Math.max(clockMs - this.secondStartMs, realMs - this.secondStartRealMs);
    if (elapsedMs >= RATE_WINDOW_MS) {
      this.usedLastSecond =
        elapsedMs < 2 * RATE_WINDOW_MS ? this.usedThisSecond * (2 - elapsedMs / RATE_WINDOW_MS) : 0;
      this.usedThisSecond = 0;
      this.secondStartMs = clockMs;
      this.secondStartRealMs = realMs;
    }
    this.usedThisSecond += cost;
    // No lot can pay this cost, so it sends the stock back. Start the count again, or a client that often has
    // such costs would take units and return them for every request.
    if (cost > this.charge.policy.prefetch) this.usedThisSecond = this.usedLastSecond = 0;
  }

  /** Counts units as away until their `refund` has ended. */
  noteReturn(units: number, refund: Promise<void>): void {
    this.unitsAway += units;
    const returning: Promise<void> = Promise.all([this.returning, refund]).then(() => {
      this.unitsAway -= units;
      if (this.returning === returning) this.returning = undefined;
    });
    this.returning = returning;
  }

  /** Keeps a request's `decision` in `borrowers` until it settles. */
  lendUntil(decision: Promise<unknown>): void {
    const end = (): void => void this.borrowers.delete(decision);
    this.borrowers.add(decision);
    decision.then(end, end);
  }

  /**
   * Whether the stock can be deleted: it has no units and nothing in flight, and the client has been quiet for
   * a while.
   */
  isIdle(realMs: number): boolean {
    const isBusy = this.units > 0 || this.unitsAway > 0 || this.taking !== undefined || this.pauses > 0;
    return !isBusy && realMs - this.secondStartRealMs >= 2 * RATE_WINDOW_MS;
  }

  /**
   * Returns the oldest unexpired lot that can pay the whole cost. A cost is never split between lots, so that a
   * refund of it has a single `lapsesAtMs`.
   */
  lotFor(cost: number, clockMs: number, realMs: number): Lot | undefined {
    for (const lot of this.lots) if (lot.units >= cost && isUsable(lot, clockMs, realMs)) return lot;
    return undefined;
  }

  /** Puts units into a lot or, if `units` is negative, takes them out. */
  add(lot: Lot, units: number): void {
    if (lot.units === 0) this.lots.push(lot);
    lot.units += units;
    this.units += units;
    if (lot.units === 0) this.lots = this.lots.filter((other) => other !== lot);
  }

  /** Empties the lots that have expired by these times, and returns the charges that refund their units. */
  removeUnusable(clockMs: number, realMs: number): LimitCharge[] {
    const unusable = this.lots.filter((lot) => !isUsable(lot, clockMs, realMs));
    return unusable.map((lot) => {
      const refund = { ...this.charge, cost: lot.units, limit: lot.limit, lapsesAtMs: lot.lapsesAtMs };
      this.add(lot, -lot.units);
      return refund;
    });
  }
}

/**
 * Makes an empty lot for units that the store recorded at its own time `storeMs`, in a command sent at
 * `askedAtMs` by `performance.now()`. The lot expires after `lifeMs`, or when its units stop counting if that
 * is sooner. A token bucket has no window, so only `lifeMs` applies to it.
 */
export function lotOf(
  { strategy, limit, lapsesAtMs }: LimitCharge,
  storeMs: number,
  askedAtMs: number,
  lifeMs: number,
): Lot {
  const usableMs = TRAITS[strategy].refills ? lifeMs : Math.min(lifeMs, lapsesAtMs - storeMs);
  // Subtract 1 ms from the real deadline. The store's time is rounded down, so its window may end that much sooner.
  return {
    units: 0,
    limit,
    lapsesAtMs,
    usableUntilMs: storeMs + usableMs,
    usableUntilRealMs: askedAtMs + usableMs - 1,
  };
}

function isUsable({ usableUntilMs, usableUntilRealMs }: Lot, clockMs: number, realMs: number): boolean {
  return clockMs < usableUntilMs && realMs < usableUntilRealMs;
}
