import type { Anchor } from '../../core/calendar.js';
import { type Parser, toNumber } from '../../core/options.js';

const END_OF_9999_MS = Date.UTC(10_000, 0) - 1;
/**
 * The range of numbers that are read as Unix seconds, the years 2001 to 2286. As milliseconds they would all
 * fall in early 1970, which nobody means.
 */
const UNIX_SECONDS = [1e9, 1e10];
/** The range of Unix milliseconds that are a likely anchor: the years 1973 to 2286. */
const PLAUSIBLE_MS = [1e11, 1e13];
/**
 * The date for an anchor that gives only a time of day. It is a Monday and a 1 January, so periods start on the
 * same days as they do with no anchor.
 */
const DEFAULT_DAY = '2001-01-01';

/**
 * Matches an ISO 8601 date or timestamp. It also accepts what SQL drivers print: a space instead of the `T`, a
 * longer fraction, and an offset with no minutes.
 */
const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d[\d:.]*) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;
const TIME_OF_DAY = /^\d\d?:\d\d(:\d\d)?$/;

/** The advice for an anchor such as 15 or 20270301, which is read as a Unix time but cannot be meant as one. */
export const NO_UNIX_TIME =
  "Digits are read as a Unix time, not as a day of the month or a date. For the 15th, use a date such as '2027-01-15'.";

/**
 * Parses an `anchor` from a `Date`, a Unix time or a timestamp, and returns Unix ms. A timestamp with no offset
 * is returned as text, because the moment that it means depends on the time zone.
 */
export const ANCHOR: Parser<Anchor> = (value, reject) => {
  const anchor = anchorOf(value);
  return typeof anchor === 'string' || Math.abs(anchor) <= END_OF_9999_MS
    ? anchor
    : reject(
        "Use a valid Date, Unix seconds or milliseconds, or a time such as '2027-01-31' or '2027-01-31T09:30Z'.",
      );
};

/**
 * Whether the value is a number that is unlikely to be meant as a time: it is not 0, and is outside both
 * `UNIX_SECONDS` and `PLAUSIBLE_MS`.
 */
export function isImplausibleTime(value: unknown): boolean {
  const number = toNumber(value);
  return !!number && !isWithin(UNIX_SECONDS, number) && !isWithin(PLAUSIBLE_MS, Math.abs(number));
}

/** Converts a `Date`, a number or a text to an anchor. Returns NaN if the value is not a time. */
function anchorOf(value: unknown): Anchor {
  const dateMs = (value as Partial<Date> | null)?.getTime?.();
  if (dateMs !== undefined) return Math.floor(dateMs);
  const number = toNumber(value);
  if (typeof value === 'string' && Number.isNaN(number)) return parseTimestamp(value.trim().toUpperCase());
  return Math.floor(isWithin(UNIX_SECONDS, number) ? number * 1000 : number);
}

function parseTimestamp(text: string): Anchor {
  if (TIME_OF_DAY.test(text)) return parseTimestamp(`${DEFAULT_DAY}T${text.replace(/^\d:/, '0$&')}`);
  const [, day, time = '00:00', offset] = TIMESTAMP.exec(text) ?? [];
  // Reject a day that does not exist. `Date.parse` would read 30 February as a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return NaN;
  const isoOffset = !offset || offset === 'UTC' ? 'Z' : offset.replace(/^[+-]\d\d$/, '$&:00');
  const ms = Date.parse(`${day}T${time}${isoOffset}`);
  return offset || Number.isNaN(ms) ? ms : new Date(ms).toISOString().slice(0, -1);
}

function isWithin([least, most]: readonly number[], number: number): boolean {
  return number >= least && number <= most;
}
