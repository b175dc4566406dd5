import { UnconfirmedWriteError } from '../failures.js';
import type { Collection, Update } from './client.js';

/** The error codes which, for our updates, mean only that the update's condition did not hold. */
const UNMET = { duplicateKey: 11000, immutableField: 66, conversionFailure: 241 };
const UNMET_CODES: readonly number[] = Object.values(UNMET);
/**
 * The error codes of a rejected write: unauthorized, a read-only server, failed validation, and a full disk or quota.
 */
const REFUSAL_CODES: readonly unknown[] = [13, 20, 121, 8000, 12501, 14031];

/** Add this to an upsert to make it fail instead of inserting: the `_id` that it sets contradicts the filter's. */
export const NEVER_INSERT: object = { $setOnInsert: { _id: '' } };

interface BulkError {
  readonly code?: number;
  readonly errorLabels?: readonly string[];
  readonly writeErrors?: readonly { readonly index: number; readonly code: number }[];
  readonly result?: {
    readonly matchedCount: number;
    readonly upsertedCount: number;
    getWriteConcernError(): unknown;
  };
}

/**
 * Sends conditional updates in one command, and resolves to the indexes of those whose condition did not hold. MongoDB
 * counts matches only in total, but reports errors for each statement. So each condition is the filter of an upsert,
 * whose insert fails if nothing matched. If the driver resends the command, the server skips the statements that it has
 * already applied.
 */
export async function writeBulk(
  collection: Collection,
  updates: readonly Update[],
  options: { ordered: boolean; let?: object; writeConcern?: object },
): Promise<readonly number[]> {
  try {
    await collection.bulkWrite(
      updates.map((updateOne) => ({ updateOne })),
      options,
    );
    return [];
  } catch (error) {
    const { code, writeErrors = [], result } = Object(error) as BulkError;
    if (result?.getWriteConcernError()) throw error;
    // Through `mongos`, a false `failingUnless` condition fails the whole command, so none of the updates was applied.
    if (writeErrors.length === 0 && code === UNMET.conversionFailure) return [...updates.keys()];
    if (writeErrors.length === 0 || !writeErrors.every((each) => UNMET_CODES.includes(each.code)))
      throw error;
    return writeErrors.map(({ index }) => index);
  }
}

/** Whether an error proves that the server wrote nothing. */
export function isRefusal(error: unknown): boolean {
  const { code, errorLabels, result } = Object(error) as BulkError;
  if (result?.matchedCount || result?.upsertedCount) return false;
  return REFUSAL_CODES.includes(code) || Boolean(errorLabels?.includes('NoWritesPerformed'));
}

/** Rethrows a write's error, wrapped in an `UnconfirmedWriteError` unless it proves that nothing was written. */
export function failWrite(error: unknown): never {
  throw isRefusal(error) ? error : new UnconfirmedWriteError(error);
}

/** Returns a MongoDB expression that is true while the server's time is in `[fromMs, toMs)`. */
export function isBetween(fromMs: number, toMs: number): object {
  return { $and: [{ $gte: ['$$NOW', new Date(fromMs)] }, { $lt: ['$$NOW', new Date(toMs)] }] };
}

/**
 * Returns `let` variables that make each statement of a bulk write fail unless `condition` is true. The condition
 * cannot go in the filter, because an upsert's filter allows no `$expr`.
 */
export function failingUnless(condition: object): object {
  return { guard: { $toInt: { $cond: [condition, 1, 'not a number'] } } };
}
