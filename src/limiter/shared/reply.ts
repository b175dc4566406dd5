import { CommandSkippedError, UnreadableBudgetError } from '../../core/errors.js';
import type { StoreResult } from '../../core/store.js';

/** Node's codes for a connection that was never made. */
const CONNECT_ERRORS: readonly unknown[] = ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN'];

/** The result of sending a command: a `StoreResult` if the store applied it, and otherwise a `Failure`. */
export type Reply = StoreResult | Failure;

/**
 * Describes a command that the store did not confirm. If `isUnknown` is true it may have been applied, and
 * otherwise it was not.
 */
export class Failure {
  /** `call` is the store's own promise, and is given only if the command may have been applied. */
  constructor(
    readonly error: unknown,
    private readonly call?: Promise<StoreResult>,
  ) {}

  get isUnknown(): boolean {
    return this.call !== undefined;
  }

  /**
   * Calls `listener` if the store answers after the timeout: with the result if it applied the command, or with
   * no argument if it certainly did not.
   */
  onLateAnswer(listener: (result?: StoreResult) => void): void {
    void this.call?.then(listener, (error: unknown) => meansNotApplied(error) && listener());
  }
}

/** Whether a store's error shows that its command had no effect. */
export function meansNotApplied(error: unknown): boolean {
  if (error instanceof CommandSkippedError || error instanceof UnreadableBudgetError) return true;
  const { code, syscall } = Object(error) as NodeJS.ErrnoException;
  return syscall === 'connect' || CONNECT_ERRORS.includes(code);
}
