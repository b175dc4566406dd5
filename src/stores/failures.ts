import { CommandSkippedError, describeError, StoreUnavailableError } from '../core/errors.js';

/** Wraps a store's failure in a `CommandSkippedError`, which tells the limiter that the command had no effect. */
export function notApplied(cause: unknown): CommandSkippedError {
  if (cause instanceof CommandSkippedError) return cause;
  return new CommandSkippedError('down', describeError(cause), { cause });
}

/** The error for a write that was sent, but of which it is unknown whether the server applied it. */
export class UnconfirmedWriteError extends StoreUnavailableError {
  constructor(cause: unknown) {
    super(describeError(cause), { cause });
  }
}
