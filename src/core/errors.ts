import { inspect } from 'node:util';

/** An option, decorator or argument that cannot work. The message gives the value, the place and the fix. */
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
 * Why a command was left out: the queue is too long, its budget cannot be reached just now (a held row, a
 * lost node of a cluster), nobody waits for it any longer, or the store is down.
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

/** The error for a bad value, as in: Invalid cost: -1 in @RateLimit() on Export.run. Use a whole number. */
export function invalid(option: string, value: unknown, location: string, fix: string): RateLimitConfigError {
  const shown = inspect(value, { depth: 0, maxStringLength: 80, maxArrayLength: 20, breakLength: Infinity });
  return new RateLimitConfigError(`Invalid ${option}: ${shown} in ${location}. ${fix}`);
}

/** What went wrong, on one line. A failed connection is an `AggregateError` with no message of its own. */
export function describeError(error: unknown): string {
  const { message, code } = Object(error) as { message?: unknown; code?: unknown };
  return String(message || code || error).replace(/\s+/g, ' ');
}
