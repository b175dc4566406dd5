import type { Anchor, Calendar, Period } from '../../core/calendar.js';
import type { Rule } from '../../core/strategy.js';

/** The fields of a charge under a calendar `period`. `periodsMs` is replaced if the store's time is outside it. */
export interface Scheduled {
  /** The schedule that computed `periodsMs`, and can compute it again for another time. */
  readonly schedule?: Schedule;
  periodsMs?: readonly number[];
}

/**
 * Computes the calendar periods for one `period`, time zone and anchor. `periodsMs` holds the boundaries around
 * the time that was last given to `moveTo`.
 */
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
 * Recomputes `periodsMs` for each charge whose periods do not contain `nowMs`, the store's time. Returns true
 * if any changed. A store does nothing with such a command, so the caller must then send it again.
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
