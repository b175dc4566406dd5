import { CommandSkippedError, describeError, StoreUnavailableError } from '../core/errors.js';

/** The answer to a command that had no effect because the store failed with `cause`. */
export function notApplied(cause: unknown): CommandSkippedError {
  if (cause instanceof CommandSkippedError) return cause;
  return new CommandSkippedError('down', describeError(cause), { cause });
}

/** A write was sent, and `cause` leaves open whether the server applied it. */
export class UnconfirmedWriteError extends StoreUnavailableError {
  constructor(cause: unknown) {
    super(describeError(cause), { cause });
  }
}
