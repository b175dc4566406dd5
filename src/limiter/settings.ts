import { invalid } from '../core/errors.js';
import {
  flag,
  parseOptions,
  type Parser,
  type Parsers,
  record,
  wholeNumber,
  withoutBlanks,
} from '../core/options.js';
import { POLICY_FIELDS, type PolicyFields } from '../core/policy.js';
import type { RateLimitStore } from '../core/store.js';
import { ADDRESS_DEFAULTS, ADDRESS_PARSERS, type AddressOptions } from './clients/address-options.js';
import { POLICY_PARSERS } from './policies/policy-parsers.js';

interface LimiterFields extends AddressOptions {
  readonly policies: Record<string, unknown>;
  readonly limits: unknown;
  readonly maxKeys: number;
  readonly storeTimeoutMs: number;
  readonly clock: (() => number) | undefined;
  readonly enabled: boolean;
  readonly logRefusals: boolean;
}

/** The limiter's options after validation. */
export interface LimiterSettings extends LimiterFields {
  /** The fields that were given for the policy named `default`. */
  readonly defaultPolicy: Partial<PolicyFields>;
  /** The options exactly as the app wrote them. `misreadSettings` looks in them for values that may be misread. */
  readonly written: unknown;
  /** Where the options were written, for error messages. */
  readonly location: string;
}

/** Describes the extra options of whatever creates the limiter, which is the Nest module or `createRateLimiter`. */
export interface HostOptions<Fields> {
  readonly location: string;
  readonly parsers: Parsers<Fields>;
  readonly defaults: Fields;
}

const DEFAULTS: LimiterFields = {
  ...ADDRESS_DEFAULTS,
  policies: {},
  limits: ['default'],
  maxKeys: 1_000_000,
  storeTimeoutMs: 1000,
  clock: undefined,
  enabled: true,
  logRefusals: true,
};

const clock: Parser<() => number> = (value, reject) => {
  const fix = 'Use a function that returns Unix milliseconds, such as Date.now or manualClock.now.';
  if (typeof value !== 'function' || !Number.isFinite(value())) return reject(fix);
  return () => Math.floor(value() as number);
};

const PARSERS: Parsers<LimiterFields> = {
  ...ADDRESS_PARSERS,
  policies: record,
  limits: (value) => value,
  maxKeys: wholeNumber(1, 100_000_000),
  storeTimeoutMs: wholeNumber(1, 600_000),
  clock,
  enabled: flag,
  logRefusals: flag,
};

/** The advice for an app that passes an array, as @nestjs/throttler's `[{ ttl, limit }]` is. */
const THROTTLER_FIX =
  'Use an object, with maxRequests for limit, and windowSeconds, which is in seconds, for ttl. ' +
  'For several limits, name them in policies and list them in limits.';

/**
 * Makes the parser for the `storage` option, which accepts a store object or one of `names`, such as
 * `'memory'`.
 */
export function storageParser<Name extends string>(
  names: readonly Name[],
  location: string,
): Parser<Name | RateLimitStore> {
  return (value) => {
    if (names.includes(value as Name)) return value as Name;
    if (typeof (value as RateLimitStore | null)?.execute === 'function') return value as RateLimitStore;
    // Show only a URL's scheme, or an object's class. A URL or database client passed by mistake may hold a
    // password.
    const shown = typeof value === 'string' ? value.replace(/\/\/.*/, '//…') : Object(value).constructor;
    const fix = `Use '${names.join("', '")}', or a store such as new RedisStore(client) or new TypeOrmStore(dataSource).`;
    throw invalid('storage', shown, location, fix);
  };
}

export function parseSettings<Fields>(
  options: unknown = {},
  host: HostOptions<Fields>,
): LimiterSettings & Fields {
  const { location } = host;
  if (Array.isArray(options)) throw invalid('options', options, location, THROTTLER_FIX);
  const parsers = { ...POLICY_PARSERS, ...host.parsers, ...PARSERS } as Parsers<Record<string, unknown>>;
  const given = Object.entries(parseOptions(parsers, withoutBlanks(options, location), location));
  const isPolicyField = ([name]: [string, unknown]): boolean =>
    POLICY_FIELDS.includes(name as keyof PolicyFields);
  return {
    ...DEFAULTS,
    ...host.defaults,
    ...Object.fromEntries(given.filter((entry) => !isPolicyField(entry))),
    defaultPolicy: Object.fromEntries(given.filter(isPolicyField)),
    written: options,
    location,
  };
}
