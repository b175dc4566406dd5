import type { ExecutionContext } from '@nestjs/common';
import type { RateLimitDecision } from '../core/decision.js';
import { invalid } from '../core/errors.js';
import {
  callback,
  flag,
  oneOf,
  type Parser,
  parseOptions,
  type Parsers,
  record,
  wholeNumber,
} from '../core/options.js';
import { DEFAULT_POLICY, type Limit, POLICY_PARSERS, type PolicyFields } from '../core/policy.js';
import type { RateLimitStore } from '../core/store.js';
import { addressList, type AddressOptions, trustedProxies } from '../limiter/address-options.js';
import { assertFewEnough, parseSpecs, PolicyBook } from '../limiter/policy-book.js';

/** The injection token of `Settings`. */
export const SETTINGS = Symbol('RateLimitSettings');

export const MODULE_PLACE = 'RateLimitModule.forRoot()';

type ExceptionFactory = (decision: RateLimitDecision, context?: ExecutionContext) => Error | undefined;

interface ModuleFields extends AddressOptions {
  readonly storage: 'memory' | 'database' | RateLimitStore;
  readonly policies: Record<string, unknown>;
  readonly limits: unknown;
  readonly headerPrefix: string | false;
  readonly ietfHeaders: 'draft-10' | false;
  readonly maxKeys: number;
  readonly storeTimeoutMs: number;
  readonly clock: (() => number) | undefined;
  readonly exceptionFactory: ExceptionFactory | undefined;
  readonly enabled: boolean;
  readonly logRefusals: boolean;
}

/** The module's options after validation. */
export interface Settings extends Omit<ModuleFields, 'policies'> {
  readonly policies: PolicyBook;
}

const DEFAULTS: ModuleFields = {
  storage: 'memory',
  policies: {},
  limits: ['default'],
  headerPrefix: 'X-RateLimit',
  ietfHeaders: false,
  trustProxy: undefined,
  ipv6Prefix: 56,
  exempt: undefined,
  maxKeys: 1_000_000,
  storeTimeoutMs: 1000,
  clock: undefined,
  exceptionFactory: undefined,
  enabled: true,
  logRefusals: true,
};

function orFalse<T>(parser: Parser<T>): Parser<T | false> {
  return (value, reject) => (value === false || value === 'false' ? false : parser(value, reject));
}

const storage: Parser<ModuleFields['storage']> = (value) => {
  if (value === 'memory' || value === 'database') return value;
  if (typeof (value as RateLimitStore | null)?.execute === 'function') return value as RateLimitStore;
  // A client object or a URL given by mistake holds a password.
  const shown = typeof value === 'string' ? value.replace(/\/\/.*/, '//…') : Object(value).constructor;
  const fix =
    "Use 'memory', 'database', or a store such as new RedisStore(client) or new TypeOrmStore(dataSource).";
  throw invalid('storage', shown, MODULE_PLACE, fix);
};

const headerPrefix: Parser<string> = (value, reject) =>
  typeof value === 'string' && /^\w[\w.-]*$/.test(value)
    ? value.replace(/-$/, '')
    : reject("Use the start of a header's name, such as 'X-RateLimit', or false.");

const clock: Parser<() => number> = (value, reject) => {
  const fix = 'Use a function that returns Unix milliseconds, such as Date.now or manualClock.now.';
  if (typeof value !== 'function' || !Number.isFinite(value())) return reject(fix);
  return () => Math.floor(value() as number);
};

const PARSERS: Parsers<ModuleFields & PolicyFields> = {
  ...POLICY_PARSERS,
  storage,
  policies: record,
  limits: (value) => value,
  headerPrefix: orFalse(headerPrefix),
  ietfHeaders: orFalse(oneOf(['draft-10'])),
  trustProxy: trustedProxies,
  ipv6Prefix: wholeNumber(1, 128),
  exempt: addressList,
  maxKeys: wholeNumber(1, 100_000_000),
  storeTimeoutMs: wholeNumber(1, 600_000),
  clock,
  exceptionFactory: callback(),
  enabled: flag,
  logRefusals: flag,
};

/** An array of `{ ttl, limit }` is how @nestjs/throttler takes its options. */
const THROTTLER_FIX =
  'Use an object, with maxRequests for limit, and windowSeconds, which is in seconds, for ttl. ' +
  'For several limits, name them in policies and list them in limits.';

export function parseSettings(options: unknown = {}): Settings {
  if (Array.isArray(options)) throw invalid('options', options, MODULE_PLACE, THROTTLER_FIX);
  const fields = { ...DEFAULT_POLICY, ...DEFAULTS, ...parseOptions(PARSERS, options, MODULE_PLACE) };
  const policies = new PolicyBook(fields, MODULE_PLACE);
  for (const [name, policy] of Object.entries(fields.policies)) {
    const place = `policies.${name} of ${MODULE_PLACE}`;
    if (name === 'default')
      throw invalid('policy name', name, place, 'Put its fields at the top level of the options.');
    if (policy !== undefined)
      policies.define({ ...parseOptions(POLICY_PARSERS, policy, place), name }, place);
  }
  for (const spec of parseSpecs(fields.limits, LIMITS_PLACE)) policies.define(spec, LIMITS_PLACE);
  return { ...fields, policies };
}

const LIMITS_PLACE = `limits of ${MODULE_PLACE}`;

/** What an undecorated route gets. It may name a policy that a decorator registers, so ask after discovery. */
export function moduleLimits({ limits, policies }: Settings): Limit[] {
  const resolved = policies.resolve(parseSpecs(limits, LIMITS_PLACE), LIMITS_PLACE, 'global', 'route');
  assertFewEnough(resolved, LIMITS_PLACE);
  return resolved;
}
