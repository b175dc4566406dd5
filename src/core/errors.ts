import { inspect } from 'node:util';

/** Thrown for an invalid option, decorator or argument. The message gives the value, its location and the fix. */
export class RateLimitConfigError extends Error {
  override readonly name: string = 'RateLimitConfigError';
  readonly code = 'RATE_LIMIT_CONFIG';
}

/** A stored budget is corrupt or in a newer format. It fails the commands on that budget and no others. */
export class UnreadableBudgetError extends Error {
  override readonly name: string = 'UnreadableBudgetError';
  readonly code = 'RATE_LIMIT_UNREADABLE_BUDGET';
}

/** The shared store failed, or did not answer in time. */
export class StoreUnavailableError extends Error {
  override readonly name: string = 'StoreUnavailableError';
  readonly code = 'RATE_LIMIT_STORE_UNAVAILABLE';
}

/**
 * Why a store did not apply a command: its queue is too long (`overload`), the budget cannot be reached just
 * now, as with a locked row or a lost cluster node (`locked`), the caller has stopped waiting (`abandoned`), or
 * the store is down (`down`).
 */
export type SkipReason = 'overload' | 'locked' | 'abandoned' | 'down';

/** The store certainly did not apply this command. Only the reason `'down'` starts an outage. */
export class CommandSkippedError extends StoreUnavailableError {
  constructor(
    readonly reason: SkipReason,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * Makes the error for a bad value, such as "Invalid cost: -1 in @RateLimit() on Export.run. Use a whole
 * number."
 */
export function invalid(option: string, value: unknown, location: string, fix: string): RateLimitConfigError {
  const shown = inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 20, breakLength: Infinity });
  return new RateLimitConfigError(`Invalid ${option}: ${shown} in ${location}. ${fix}`);
}

/**
 * Describes an error on one line, for the log. It falls back on the error's `code`, because Node reports a
 * failed connection as an `AggregateError` with an empty message.
 */
export function describeError(error: unknown): string {
  const { message, code } = Object(error) as { message?: unknown; code?: unknown };
  return String(message || code || error).replace(/\s+/g, ' ');
}
