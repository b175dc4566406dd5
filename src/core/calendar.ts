import type * as Luxon from 'luxon';
import { ownCopy } from './own-copy.js';

/** A unit of the calendar. Weeks start on Monday. */
export type Period = 'day' | 'week' | 'month' | 'year';

/** When a period starts: a moment in Unix ms, or a local time such as `2027-03-01T00:00:00.000`. */
export type Anchor = number | string;

/** Formats an anchor in ISO 8601. The text ends in `Z` unless the anchor is a local time. */
export function anchorText(anchor: Anchor): string {
  return typeof anchor === 'string' ? anchor : new Date(anchor).toISOString();
}

export const PERIODS: readonly Period[] = ['day', 'week', 'month', 'year'];

const DAY_MS = 86_400_000;
/** The most that any time zone puts its clocks back at the end of summer time, which makes a period longer. */
const CLOCK_CHANGE_MS = 2 * 3_600_000;

/** The longest that each period can be. */
export const LONGEST_PERIOD_MS: Readonly<Record<Period, number>> = {
  day: DAY_MS + CLOCK_CHANGE_MS,
  week: 7 * DAY_MS + CLOCK_CHANGE_MS,
  month: 31 * DAY_MS + CLOCK_CHANGE_MS,
  year: 366 * DAY_MS + CLOCK_CHANGE_MS,
};

const AVERAGE_DAYS: Readonly<Record<Period, number>> = {
  day: 1,
  week: 7,
  month: 365.2425 / 12,
  year: 365.2425,
};

/** The anchor of a policy that sets none. It is a Monday and a 1 January, so it starts every kind of period. */
const DEFAULT_START = '2001-01-01T00:00';

/**
 * The most combinations of zone, period and anchor to cache, at about 130 bytes each. One more empties the
 * cache.
 */
const MAX_CACHED = 250_000;

/**
 * The names that `isTimeZone` has accepted. They are in lower case, so that varying the case cannot grow the
 * set.
 */
const knownZones = new Set<string>();

/** Whether this is the IANA name of a time zone, in any case. An offset such as `+02:00` is not one. */
export function isTimeZone(name: string): boolean {
  const zone = name.toLowerCase();
  if (knownZones.has(zone)) return true;
  if (!/^[a-z]/.test(zone)) return false;
  try {
    new Intl.DateTimeFormat('en', { timeZone: zone });
  } catch {
    return false;
  }
  knownZones.add(ownCopy(zone));
  return true;
}

/** Finds the boundaries of calendar periods. */
export interface Calendar {
  /**
   * Returns four times in order: the boundaries of the period that contains `nowMs`, and of the periods before
   * and after it. `timeZone` must have passed `isTimeZone`, and `anchor` must be in the years 0 to 9999.
   */
  periodsAround(
    period: Period,
    timeZone: string,
    anchor: Anchor | undefined,
    nowMs: number,
  ): readonly number[];
}

/** Imports Luxon and makes a calendar. The import is dynamic, so that an app with no `period` never loads Luxon. */
export async function loadCalendar(): Promise<Calendar> {
  return new CachedCalendar(await import('luxon'));
}

type ByAnchor = Map<Anchor | undefined, readonly number[]>;

class CachedCalendar implements Calendar {
  private readonly cache = new Map<string, Partial<Record<Period, ByAnchor>>>();
  private cached = 0;

  constructor(private readonly luxon: typeof Luxon) {}

  periodsAround(
    period: Period,
    timeZone: string,
    anchor: Anchor | undefined,
    nowMs: number,
  ): readonly number[] {
    const known = this.cache.get(timeZone)?.[period]?.get(anchor);
    if (known && known[1] <= nowMs && nowMs < known[2]) return known;

    if (!known && ++this.cached > MAX_CACHED) {
      this.cache.clear();
      this.cached = 1;
    }
    if (!this.cache.has(timeZone)) this.cache.set(ownCopy(timeZone), {});
    const boundaries = boundariesAround(this.boundariesOf(period, timeZone, anchor), period, nowMs);
    (this.cache.get(timeZone)![period] ??= new Map()).set(anchor, boundaries);
    return boundaries;
  }

  /**
   * Returns a function that gives the start of the nth period after the anchor. It always counts from the
   * anchor, so an anchor on the 31st returns to the 31st after a shorter month.
   */
  private boundariesOf(period: Period, timeZone: string, anchor: Anchor | undefined): (n: number) => number {
    const { DateTime, Info } = this.luxon;
    const zone = Info.normalizeZone(timeZone.toLowerCase());
    const offsetMsAt = (ms: number): number => Math.round(zone.offset(ms) * 60_000);
    // Do the date arithmetic on the local time as if it were UTC, so that summer time cannot affect it.
    const startMs =
      typeof anchor === 'number' ? anchor + offsetMsAt(anchor) : Date.parse(`${anchor ?? DEFAULT_START}Z`);
    const start = DateTime.fromMillis(startMs, { zone: 'utc' });
    return (n) =>
      n === 0 && typeof anchor === 'number'
        ? anchor
        : momentOf(start.plus({ [period]: n }).toMillis(), offsetMsAt);
  }
}

/**
 * Converts a local time to Unix ms. If a clock change makes that time occur twice, it returns the first. If a
 * change skips it, the result is later by the length of the gap. Luxon is not used here, because its choice
 * between the two depends on the current date.
 */
function momentOf(localMs: number, offsetMsAt: (ms: number) => number): number {
  const beforeMs = offsetMsAt(localMs - DAY_MS);
  const offsetMs = offsetMsAt(localMs - beforeMs);
  const isPastChange = offsetMs !== beforeMs && offsetMsAt(localMs - offsetMs) === offsetMs;
  return localMs - (isPastChange ? offsetMs : beforeMs);
}

function boundariesAround(boundaryAt: (n: number) => number, period: Period, nowMs: number): number[] {
  const anchorMs = boundaryAt(0);
  // Estimate the current period's number from the average length, which is off by one at most. Then walk both
  // ways until there are two distinct boundaries on each side of now, since a zone can skip a whole day.
  const guess = Math.floor((nowMs - anchorMs) / (AVERAGE_DAYS[period] * DAY_MS));
  const past: number[] = [];
  const future: number[] = [];
  const note = (ms: number): void => {
    if (Number.isNaN(ms))
      throw new RangeError(`No ${period} can be found at ${nowMs} from the anchor ${anchorMs}.`);
    const side = ms <= nowMs ? past : future;
    if (!side.includes(ms)) side.push(ms);
  };
  for (let n = guess; past.length < 2; n--) note(boundaryAt(n));
  for (let n = guess + 1; future.length < 2; n++) note(boundaryAt(n));
  const inOrder = (a: number, b: number): number => a - b;
  return past.sort(inOrder).slice(-2).concat(future.sort(inOrder).slice(0, 2));
}
