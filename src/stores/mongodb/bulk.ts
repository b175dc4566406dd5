import type { Collection, Update } from './client.js';

/** The codes of the errors by which a statement says that its condition did not hold. */
const UNMET = { duplicateKey: 11000, immutableField: 66, conversionFailure: 241 };
const UNMET_CODES: readonly number[] = Object.values(UNMET);

/** How a bulk write went. */
export interface BulkResult {
  /** The indexes of the statements that failed on their condition, and so changed nothing. */
  readonly unmet: readonly number[];
  readonly matchedCount: number;
}

interface BulkError {
  readonly writeErrors?: readonly { readonly index: number; readonly code: number }[];
  readonly result: { readonly matchedCount: number; getWriteConcernError(): unknown };
}

/**
 * Sends conditional updates in one command. The server counts matches only in total, but reports an error for
 * each statement. So a condition is the filter of an upsert: if it does not hold, the insert that follows fails.
 * If the driver sends the command again, the server skips the statements that it has already applied.
 */
export async function writeBulk(
  collection: Collection,
  updates: readonly Update[],
  options: { ordered: boolean; let?: object; writeConcern?: object },
): Promise<BulkResult> {
  try {
    const operations = updates.map((updateOne) => ({ updateOne }));
    return { unmet: [], matchedCount: (await collection.bulkWrite(operations, options)).matchedCount };
  } catch (error) {
    const { writeErrors, result } = Object(error) as BulkError;
    const isVerdict = writeErrors?.length && writeErrors.every(({ code }) => UNMET_CODES.includes(code));
    if (!isVerdict || result.getWriteConcernError()) throw error;
    return { unmet: writeErrors.map(({ index }) => index), matchedCount: result.matchedCount };
  }
}

/** An expression that holds while the server's time is in `[fromMs, toMs)`. */
export function isBetween(fromMs: number, toMs: number): object {
  return { $and: [{ $gte: ['$$NOW', new Date(fromMs)] }, { $lt: ['$$NOW', new Date(toMs)] }] };
}

/** Variables for a bulk write that fail each statement unless `condition` holds. An upsert's filter can have no expression. */
export function failingUnless(condition: object): object {
  return { guard: { $toInt: { $cond: [condition, 1, 'not a number'] } } };
}
