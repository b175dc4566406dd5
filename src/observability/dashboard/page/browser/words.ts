import { TRAITS } from '../../../../core/strategy.js';
import type { LimitView } from '../../views.js';

export const number = (value: number): string => value.toLocaleString('en', { maximumFractionDigits: 1 });

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const dotted = (...parts: (string | false | null | undefined)[]): string =>
  parts.filter(Boolean).join(' · ');

export const listed = (items: Iterable<string>): string => new Intl.ListFormat('en').format(new Set(items));

const UNITS = [
  { symbol: 'w', seconds: 604_800, spelling: /^(w|wks?|weeks?)$/ },
  { symbol: 'd', seconds: 86_400, spelling: /^(d|days?)$/ },
  { symbol: 'h', seconds: 3600, spelling: /^(h|hrs?|hours?)$/ },
  { symbol: 'min', seconds: 60, spelling: /^(m|mins?|minutes?)$/ },
  { symbol: 's', seconds: 1, spelling: /^(s|secs?|seconds?)$/ },
];

/** Formats a length of time in its two largest units, such as `2 h 30 min`. */
export function duration(ms: number): string {
  let seconds = Math.max(0, Math.ceil(ms / 1000));
  const parts: (string | false)[] = [];
  for (const unit of UNITS.slice(1)) {
    const count = Math.floor(seconds / unit.seconds);
    seconds -= count * unit.seconds;
    if (count > 0 || parts.length > 0) parts.push(count > 0 && `${count} ${unit.symbol}`);
  }
  return parts.slice(0, 2).filter(Boolean).join(' ') || '0 s';
}

/** Parses a length of time as people type it, such as `90s`, `1.5 hours` or `2 h 30 min`, into seconds. */
export function parseSeconds(typed: string): number {
  const PART = /(\d*\.?\d+)\s*([a-z]+)[\s,]*(?:and\s+)?/g;
  const text = typed.trim().toLowerCase();
  const parts = [...text.matchAll(PART)].map(
    ([, count, name]) => Number(count) * (UNITS.find(({ spelling }) => spelling.test(name))?.seconds ?? NaN),
  );
  if (text.replace(PART, '') === '' && sum(parts) >= 1) return Math.round(sum(parts));
  throw new Error('Give a length of at least a second, with its unit: 90 s, 2 h 30 min, or 7 d.');
}

/** Formats a date and time in the browser's time zone, and includes the name of that zone. */
export const moment = (ms: number): string =>
  new Date(ms).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'long' });

export const plural = (count: number, one: string, many = `${one}s`): string =>
  `${number(count)} ${count === 1 ? one : many}`;

const STRATEGIES: Record<LimitView['strategy'], string> = {
  fixedWindow: 'fixed window',
  slidingWindow: 'sliding window',
  tokenBucket: 'token bucket',
  concurrency: 'concurrency',
};

export function termsOf({
  maxRequests,
  unlimited,
  windowSeconds,
  period,
  strategy,
  terms,
}: LimitView): string {
  const window =
    windowSeconds === null
      ? 'computed window'
      : windowSeconds % 3600 === 0
        ? `${windowSeconds / 3600} h`
        : `${windowSeconds} s`;
  const span = TRAITS[strategy].holdsPlaces ? 'at a time' : `per ${period ? `calendar ${period}` : window}`;
  const maximum = unlimited
    ? 'no limit, counted'
    : maxRequests === null
      ? 'a computed maximum'
      : number(maxRequests);
  return dotted(`${maximum} ${span}`, !period && STRATEGIES[strategy], ...terms);
}
