import { invalid, RateLimitConfigError } from './errors.js';

/**
 * Converts an option's value from any accepted form, such as a string from the environment. For a bad value it
 * calls `reject` with a sentence that tells the user how to fix it.
 */
export type Parser<T> = (value: unknown, reject: (fix: string) => never) => T;

/** A parser for each option of `T`. */
export type Parsers<T> = { readonly [K in keyof T]-?: Parser<T[K]> };

/** Advice for option names that belong to other rate limiters. It is shown in the "Unknown option" error. */
const HINTS = new Map([
  ['ttl', 'Use windowSeconds, which is in seconds, not milliseconds.'],
  ['windowMs', 'Use windowSeconds, which is in seconds, not milliseconds.'],
  ['duration', 'Use windowSeconds.'],
  ['limit', 'Use maxRequests.'],
  ['max', 'Use maxRequests.'],
  ['points', 'Use maxRequests.'],
  ['blockDuration', 'Use blockSeconds.'],
  ['throttlers', 'Use policies to name limits, and limits to apply them.'],
  ['getTracker', 'Use keyFunction.'],
  ['keyGenerator', 'Use keyFunction.'],
  ['skipIf', 'Use skip.'],
]);

export function parseOption<T>(parser: Parser<T>, name: string, value: unknown, location: string): T {
  return parser(value, (fix) => {
    throw invalid(name, value, location, fix);
  });
}

/** Parses each option that is not undefined. Throws a `RateLimitConfigError` for a name that has no parser. */
export function parseOptions<T>(parsers: Parsers<T>, options: unknown, location: string): Partial<T> {
  const parsed: Partial<T> = {};
  for (const [name, value] of Object.entries(parseOption(record, 'options', options, location))) {
    if (value === undefined) continue;
    if (!Object.hasOwn(parsers, name)) {
      const fix = HINTS.get(name) ?? `The options are ${Object.keys(parsers).join(', ')}.`;
      // Show the value only if it is a number, because any other value might be a password.
      const shown = typeof value === 'number' ? `${name}: ${value}` : name;
      throw new RateLimitConfigError(`Unknown option ${shown} in ${location}. ${fix}`);
    }
    parsed[name as keyof T] = parseOption(parsers[name as keyof T], name, value, location);
  }
  return parsed;
}

export const record: Parser<Record<string, unknown>> = (value, reject) =>
  typeof value === 'object' && value !== null && !Array.isArray(value)
    ? (value as Record<string, unknown>)
    : reject('Use an object.');

export const text: Parser<string> = (value, reject) =>
  typeof value === 'string' && value !== '' ? value : reject('Use a string that is not empty.');

/** Drops options whose value is a blank string, so that an empty variable such as `RATE_LIMIT=` counts as unset. */
export function withoutBlanks(options: unknown, location: string): Record<string, unknown> {
  const entries = Object.entries(parseOption(record, 'options', options, location));
  return Object.fromEntries(entries.filter(([, value]) => !isBlank(value)));
}

export function isBlank(value: unknown): boolean {
  return typeof value === 'string' && value.trim() === '';
}

/**
 * Converts a boolean, or a word or digit such as `'yes'` or `'0'`, to a boolean. Returns undefined for anything
 * else.
 */
export function toFlag(value: unknown): boolean | undefined {
  const word = typeof value === 'object' ? '' : String(value).trim().toLowerCase();
  if (['true', 'yes', 'on', '1'].includes(word)) return true;
  return ['false', 'no', 'off', '0'].includes(word) ? false : undefined;
}

export const flag: Parser<boolean> = (value, reject) => toFlag(value) ?? reject('Use true or false.');

export function callback<T>(): Parser<T> {
  return (value, reject) => (typeof value === 'function' ? (value as T) : reject('Use a function.'));
}

export function oneOf<T extends string>(choices: readonly T[]): Parser<T> {
  return (value, reject) =>
    choices.find((choice) => choice === value) ?? reject(`Use one of '${choices.join("', '")}'.`);
}

/** Matches a number with separators between its thousands, such as `10,000` or `10_000`. */
const GROUPED_DIGITS = /^\s*[1-9]\d{0,2}([,_]\d{3})+\s*$/;

/** Converts a number, a numeric string or a bigint to a number. Returns NaN for anything else. */
export function toNumber(value: unknown): number {
  if (typeof value === 'number') return value;
  if (typeof value === 'bigint') return Number(value);
  if (typeof value !== 'string' || isBlank(value)) return NaN;
  return Number(GROUPED_DIGITS.test(value) ? value.replace(/[,_]/g, '') : value);
}

export function wholeNumber(min: number, max: number): Parser<number> {
  return (value, reject) => {
    const number = toNumber(value);
    return Number.isInteger(number) && number >= min && number <= max
      ? number
      : reject(`Use a whole number from ${min} to ${max}.`);
  };
}

const MAX_SECONDS = 366 * 24 * 60 * 60;
const SECONDS_IN: Record<string, number> = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 };
/** Matches a duration with a unit, such as `1m` or `15 minutes`, so that the error can give it in seconds. */
const DURATION = /^\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])(?:ec|econd|in|inute|r|our|ay|eek)?s?\s*$/;

export function seconds(min: number): Parser<number> {
  return (value, reject) => {
    const number = toNumber(value);
    if (number >= min && number <= MAX_SECONDS) return number;
    const [, amount, unit] = DURATION.exec(String(value).toLowerCase()) ?? [];
    return reject(
      unit
        ? `Write ${toMs(Number(amount) * SECONDS_IN[unit]) / 1000}: it is a number of seconds, with no unit.`
        : `Use a number of seconds from ${min} to ${MAX_SECONDS} (366 days).`,
    );
  };
}

/** Makes a parser for a list. It accepts a single value, an array, or a comma-separated string. */
export function listOf<T>(parser: Parser<T>, maxLength: number): Parser<T[]> {
  return (value, reject) => {
    const items: unknown[] = typeof value === 'string' ? value.split(',') : [value].flat();
    if (items.length > maxLength) return reject(`Use a list of at most ${maxLength}.`);
    return items.map((item) => parser(item, reject));
  };
}

export function toMs(seconds: number): number {
  return Math.round(seconds * 1000);
}
