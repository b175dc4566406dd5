import type { LimitCharge, Lot } from '../charges/charge.js';

const RATE_WINDOW_MS = 1000;

/** The units of one budget that this process has taken ahead, and how fast the client uses them. It does no I/O. */
export class Stock {
  /** The sum of the lots. */
  units = 0;
  /** Units in no lot: on their way back to the store, or set aside for a request that other limits may yet refuse. */
  unitsAway = 0;
  /** The command in flight that takes more. */
  taking: Promise<void> | undefined = undefined;
  /** How many peeks, resets and blocks of this budget are under way. Nothing is taken or used meanwhile. */
  pauses = 0;

  /** The undecided requests for which units are set aside. A refusal puts those back. */
  readonly borrowers = new Set<Promise<unknown>>();

  /** Oldest first. */
  private lots: Lot[] = [];
  private usedThisSecond = 0;
  private usedLastSecond = 0;
  private secondStartMs = -Infinity;
  private secondStartRealMs = -Infinity;

  /** `charge` is the latest on the budget, and gives the terms on which units are taken and given back. */
  constructor(public charge: LimitCharge) {}

  /** About what the client has used in the last second. */
  get recentUse(): number {
    return Math.max(this.usedThisSecond, this.usedLastSecond);
  }

  /** `clockMs` is the time by the app's clock, or 0 if it has none. */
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
  }

  /** Lists a request among the `borrowers` until it is decided. */
  lendUntil(decision: Promise<unknown>): void {
    const end = (): void => void this.borrowers.delete(decision);
    this.borrowers.add(decision);
    decision.then(end, end);
  }

  /** Whether it holds nothing, and remembers no use that matters. */
  isIdle(realMs: number): boolean {
    const isBusy = this.units > 0 || this.unitsAway > 0 || this.taking !== undefined || this.pauses > 0;
    return !isBusy && realMs - this.secondStartRealMs >= 2 * RATE_WINDOW_MS;
  }

  /** The oldest lot that can pay a whole cost. One request draws on one lot, so that its refund names one charge. */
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

  /** Empties the lots that cannot be used at these times, and returns the refunds for them. */
  removeUnusable(clockMs: number, realMs: number): LimitCharge[] {
    const unusable = this.lots.filter((lot) => !isUsable(lot, clockMs, realMs));
    return unusable.map((lot) => {
      const refund = { ...this.charge, cost: lot.units, lapsesAtMs: lot.lapsesAtMs };
      this.add(lot, -lot.units);
      return refund;
    });
  }
}

function isUsable({ usableUntilMs, usableUntilRealMs }: Lot, clockMs: number, realMs: number): boolean {
  return clockMs < usableUntilMs && realMs < usableUntilRealMs;
}
