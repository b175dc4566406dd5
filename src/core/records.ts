/** What a store keeps besides budgets. */
export type RecordCollection = 'overrides' | 'overridesVersion' | 'figures';

/** A small text that every node can read. It never holds a client's key. */
export interface StoredRecord {
  /** 32 lower-case hex digits, unique within the collection. */
  readonly id: string;
  /** Printable ASCII, quotes and backslashes included, of at most `MAX_RECORD_LENGTH` characters. */
  readonly text: string;
  /** Unix ms. The store may drop the record from then on, and need not. Undefined keeps it for ever. */
  readonly expiresAtMs: number | undefined;
}

export const MAX_RECORD_LENGTH = 60_000;

/** Keeps overrides and the dashboard's shared figures. No check waits for one of these calls. */
export interface RecordStore {
  /** Saves a record, in place of any with the same id. */
  put(collection: RecordCollection, record: StoredRecord): Promise<void>;
  /** Deletes a record, if it is there. */
  remove(collection: RecordCollection, id: string): Promise<void>;
  /** The texts of a collection, in any order. Expired ones may be among them. */
  list(collection: RecordCollection): Promise<string[]>;
}

/** A value as JSON that a record can hold. */
export function recordText(value: unknown): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/[^ -~]/g, escape);
}
