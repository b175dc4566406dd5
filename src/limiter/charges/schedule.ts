import type { Anchor, Calendar, Period } from '../../core/calendar.js';
import type { Rule } from '../../core/strategy.js';

/** The part of a charge that follows the store's clock. */
export interface Scheduled {
  /** Under a `period`: where `periodsMs` comes from. */
  readonly schedule?: Schedule;
  periodsMs?: readonly number[];
}

/** The periods of one unit, zone and anchor. It knows the boundaries of those around one moment. */
export class Schedule {
  periodsMs!: readonly number[];

  constructor(
    private readonly calendar: Calendar,
    private readonly period: Period,
    private readonly timeZone: string,
    private readonly anchor: Anchor | undefined,
    nowMs: number,
  ) {
    this.moveTo(nowMs);
  }

  moveTo(nowMs: number): readonly number[] {
    return (this.periodsMs = this.calendar.periodsAround(this.period, this.timeZone, this.anchor, nowMs));
  }
}

/**
 * The store's clock picks the period, from among those that a charge brings. If it was in none of them, the
 * command did nothing: this gives the charges the right ones, and returns true so that it is sent again.
 */
export function catchUpWith(nowMs: number, charges: readonly Scheduled[]): boolean {
  let hasMoved = false;
  for (let i = 0; i < charges.length; i++) {
    const { periodsMs, schedule } = charges[i];
    if (!periodsMs || (periodsMs[0] <= nowMs && nowMs < periodsMs[periodsMs.length - 1])) continue;
    charges[i].periodsMs = schedule!.moveTo(nowMs);
    hasMoved = true;
  }
  return hasMoved;
}

/** How long the charge's window or period is at `nowMs`. */
export function windowMsAt({ periodsMs = [], windowMs }: Rule, nowMs: number): number {
  const next = periodsMs.findIndex((boundaryMs) => boundaryMs > nowMs);
  return next > 0 ? periodsMs[next] - periodsMs[next - 1] : windowMs;
}
