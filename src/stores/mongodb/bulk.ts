import { UnconfirmedWriteError } from '../failures.js';
import type { Collection, Update } from './client.js';

/** The codes of the errors by which a statement says that its condition did not hold. */
const UNMET = { duplicateKey: 11000, immutableField: 66, conversionFailure: 241 };
const UNMET_CODES: readonly number[] = Object.values(UNMET);
/** Unauthorized, a read-only server, a validator's veto, and a full disk or quota, on Atlas too. */
const REFUSAL_CODES: readonly unknown[] = [13, 20, 121, 8000, 12501, 14031];

/** Makes an upsert fail rather than insert: its `_id` would contradict that of the filter. */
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
 * Sends conditional updates in one command, and resolves to the indexes of those whose condition did not hold.
 * The server counts matches only in total, but reports an error for each statement.
 * So a condition is the filter of an upsert: if it does not hold, the insert that follows fails.
 * If the driver sends the command again, the server skips the statements that it has already applied.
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
    // `mongos` evaluates the variables of `failingUnless` itself, and so fails the command as a whole.
    if (writeErrors.length === 0 && code === UNMET.conversionFailure) return [...updates.keys()];
    if (writeErrors.length === 0 || !writeErrors.every((each) => UNMET_CODES.includes(each.code)))
      throw error;
    return writeErrors.map(({ index }) => index);
  }
}

/** Whether an error is the server's word that it wrote nothing. */
export function isRefusal(error: unknown): boolean {
  const { code, errorLabels, result } = Object(error) as BulkError;
  if (result?.matchedCount || result?.upsertedCount) return false;
  return REFUSAL_CODES.includes(code) || Boolean(errorLabels?.includes('NoWritesPerformed'));
}

/** Throws the error of a write in the form that `Backend` asks for. */
export function failWrite(error: unknown): never {
  throw isRefusal(error) ? error : new UnconfirmedWriteError(error);
}

/** An expression that holds while the server's time is in `[fromMs, toMs)`. */
export function isBetween(fromMs: number, toMs: number): object {
  return { $and: [{ $gte: ['$$NOW', new Date(fromMs)] }, { $lt: ['$$NOW', new Date(toMs)] }] };
}

/** Variables for a bulk write that fail each statement unless `condition` holds. An upsert's filter can have no expression. */
export function failingUnless(condition: object): object {
  return { guard: { $toInt: { $cond: [condition, 1, 'not a number'] } } };
}
