import type { ExecutionContext } from '@nestjs/common';
import type { RateLimitDecision } from '../core/decision.js';
import { callback, oneOf, type Parser, toFlag } from '../core/options.js';
import type { RateLimitStore } from '../core/store.js';
import type { HeadersFunction } from '../http/custom-headers.js';
import type { HeaderOptions } from '../http/headers.js';
import { type HostOptions, type LimiterSettings, parseSettings, storageParser } from '../limiter/settings.js';

/** The injection token of `Settings`. */
export const SETTINGS = Symbol('RateLimitSettings');

export const MODULE_LOCATION = 'RateLimitModule.forRoot()';

type ExceptionFactory = (decision: RateLimitDecision, context?: ExecutionContext) => Error | undefined;

interface ModuleFields extends HeaderOptions {
  readonly storage: 'memory' | 'database' | RateLimitStore;
  readonly edgeLimits: unknown;
  readonly headers: HeadersFunction | undefined;
  readonly exceptionFactory: ExceptionFactory | undefined;
}

/** The module's options after validation. */
export type Settings = LimiterSettings & ModuleFields;

function orFalse<T>(parser: Parser<T>): Parser<T | false> {
  return (value, reject) => (toFlag(value) === false ? false : parser(value, reject));
}

const DEFAULT_HEADER_PREFIX = 'X-RateLimit';

/** Parses `headerPrefix`. `true`, in any of its spellings, means the default prefix, and a trailing `-` is dropped. */
const headerPrefix: Parser<string> = (value, reject) => {
  if (toFlag(value)) return DEFAULT_HEADER_PREFIX;
  return typeof value === 'string' && /^\w[\w.-]*$/.test(value)
    ? value.replace(/-$/, '')
    : reject("Use the start of a header's name, such as 'X-RateLimit', or false.");
};

const MODULE: HostOptions<ModuleFields> = {
  location: MODULE_LOCATION,
  parsers: {
    storage: storageParser(['memory', 'database'], MODULE_LOCATION),
    edgeLimits: (value) => value,
    headerPrefix: orFalse(headerPrefix),
    ietfHeaders: orFalse(oneOf(['draft-10'])),
    headers: callback(),
    exceptionFactory: callback(),
  },
  defaults: {
    storage: 'memory',
    edgeLimits: [],
    headerPrefix: DEFAULT_HEADER_PREFIX,
    ietfHeaders: false,
    headers: undefined,
    exceptionFactory: undefined,
  },
};

export function parseModuleSettings(options: unknown): Settings {
  return parseSettings(options, MODULE);
}
