import { invalid, RateLimitConfigError } from '../core/errors.js';
import { parseOption, record } from '../core/options.js';
import type { RateLimitStore } from '../core/store.js';
import type { RateLimiterOptions } from '../limiter/options.js';
import { type LimiterSettings, parseSettings, storageParser } from '../limiter/settings.js';

/** The options of `RateLimitThrottlerStorage`. The limits themselves stay in throttler's options. */
export type RateLimitThrottlerStorageOptions = Pick<
  RateLimiterOptions,
  'storage' | 'storeTimeoutMs' | 'onStoreError' | 'maxKeys' | 'clock' | 'logRefusals'
>;

export type ThrottlerSettings = LimiterSettings & { readonly storage: 'memory' | RateLimitStore };

const LOCATION = 'new RateLimitThrottlerStorage()';

const NAMES = ['storage', 'storeTimeoutMs', 'onStoreError', 'maxKeys', 'clock', 'logRefusals'];

/** Validates the options as the limiter does, and refuses those of its options that would have no effect here. */
export function parseThrottlerSettings(options: unknown): ThrottlerSettings {
  // Reject a URL or client, which other storages for throttler take. The error shows only its type, since it can hold a
  // password.
  if (typeof options === 'string' || isStoreOrClient(options)) {
    const fix = 'Use { storage: new RedisStore(client) }, or another store.';
    throw invalid('options', Object(options).constructor, LOCATION, fix);
  }
  const given = Object.entries(parseOption(record, 'options', options, LOCATION));
  const unknown = given.find(([name, value]) => value !== undefined && !NAMES.includes(name));
  if (unknown) {
    throw new RateLimitConfigError(
      `Unknown option ${unknown[0]} in ${LOCATION}. The options are ${NAMES.join(', ')}. ` +
        "Limits and trackers go in ThrottlerModule's options.",
    );
  }
  return parseSettings<Pick<ThrottlerSettings, 'storage'>>(options, {
    location: LOCATION,
    parsers: { storage: storageParser(['memory'], LOCATION) },
    defaults: { storage: 'memory' },
  });
}

function isStoreOrClient(value: unknown): boolean {
  const { execute, on } = Object(value) as Record<string, unknown>;
  return typeof execute === 'function' || typeof on === 'function';
}
