import { invalid } from '../../core/errors.js';
import { DEFAULT_CONTEXT, type StoreContext } from '../../core/store.js';
import { hashTagIn } from './slots.js';

/** Options of a `RedisStore`. */
export interface RedisStoreOptions {
  /**
   * The prefix of every key, after any prefix of the client's own. Apps with the same prefix share budgets. On a
   * cluster, a hash tag in it (`'{limits}:'`) keeps all budgets in one slot. Default: `'rate-limit:'`.
   */
  readonly keyPrefix?: string;
}

/** The settings that all parts of one `RedisStore` share. */
export interface Settings {
  readonly keyPrefix: string;
  /** The limiter's timeout, clock and logger. It is `DEFAULT_CONTEXT` until the store is opened. */
  context: StoreContext;
}

export const LOCATION = 'new RedisStore()';

/** Validates the options and returns the store's settings. It throws a `RateLimitConfigError` for an invalid one. */
export function settingsOf(options: RedisStoreOptions): Settings {
  if (typeof options !== 'object' || options === null) {
    throw invalid('options', options, LOCATION, "Use an object, such as { keyPrefix: 'my-app:' }.");
  }
  const { keyPrefix = 'rate-limit:', ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw invalid('option', unknown, LOCATION, 'The only option is keyPrefix.');
  if (typeof keyPrefix !== 'string')
    throw invalid('keyPrefix', keyPrefix, LOCATION, "Use a string, such as 'my-app:'.");
  if (keyPrefix.includes('{') && !hashTagIn(keyPrefix)) {
    const fix = "Leave out the braces, or make them a hash tag, such as '{my-app}:'.";
    throw invalid('keyPrefix', keyPrefix, LOCATION, fix);
  }
  return { keyPrefix, context: DEFAULT_CONTEXT };
}
