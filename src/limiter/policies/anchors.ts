import type { Anchor } from '../../core/calendar.js';
import { type Parser, toNumber } from '../../core/options.js';

const END_OF_9999_MS = Date.UTC(10_000, 0) - 1;
/** As Unix seconds these are the years 2001 to 2286. As milliseconds they would be the spring of 1970. */
const UNIX_SECONDS = [1e9, 1e10];
/** The years 1973 to 2286. */
const PLAUSIBLE_MS = [1e11, 1e13];
/** For a time with no date: a Monday that starts a month and a year, as periods do with no anchor. */
const DEFAULT_DAY = '2001-01-01';

/** ISO 8601, and what SQL drivers print: a space for the T, more digits in the fraction, and a short offset. */
const TIMESTAMP = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d[\d:.]*) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;
const TIME_OF_DAY = /^\d\d?:\d\d(:\d\d)?$/;

/** Says what is wrong with digits such as 15 or 20270301, which cannot be meant as a Unix time. */
export const NO_UNIX_TIME =
  "Digits are read as a Unix time, not as a day of the month or a date. For the 15th, use a date such as '2027-01-15'.";

/** Reads a `Date`, a Unix time, or a timestamp. One with no offset stays text, since its moment depends on the zone. */
export const ANCHOR: Parser<Anchor> = (value, reject) => {
  const anchor = anchorOf(value);
  return typeof anchor === 'string' || Math.abs(anchor) <= END_OF_9999_MS
    ? anchor
    : reject(
        "Use a valid Date, Unix seconds or milliseconds, or a time such as '2027-01-31' or '2027-01-31T09:30Z'.",
      );
};

/** Whether this is a number that is neither the epoch, nor Unix seconds, nor the milliseconds of a likely date. */
export function isImplausibleTime(value: unknown): boolean {
  const number = toNumber(value);
  return !!number && !isWithin(UNIX_SECONDS, number) && !isWithin(PLAUSIBLE_MS, Math.abs(number));
}

/** NaN if the value is no time. */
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
  // Date.parse would take 30 February for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return NaN;
  const isoOffset = !offset || offset === 'UTC' ? 'Z' : offset.replace(/^[+-]\d\d$/, '$&:00');
  const ms = Date.parse(`${day}T${time}${isoOffset}`);
  return offset || Number.isNaN(ms) ? ms : new Date(ms).toISOString().slice(0, -1);
}

function isWithin([least, most]: readonly number[], number: number): boolean {
  return number >= least && number <= most;
}
