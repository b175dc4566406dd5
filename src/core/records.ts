/** The names of the collections of records, which are small texts that a store keeps besides budgets. */
export type RecordCollection = 'overrides' | 'overridesVersion' | 'figures';

/** A small text that every node can read. It never holds a client's key. */
export interface StoredRecord {
  /** 32 lower-case hex digits, unique within the collection. */
  readonly id: string;
  /** Printable ASCII, quotes and backslashes included, of at most `MAX_RECORD_LENGTH` characters. */
  readonly text: string;
  /**
   * The time, in Unix ms, after which the store may delete the record. If undefined, the record is kept for
   * ever.
   */
  readonly expiresAtMs: number | undefined;
}

export const MAX_RECORD_LENGTH = 60_000;

/** Keeps overrides and the dashboard's shared figures. No check waits for one of these calls. */
export interface RecordStore {
  /** Saves a record, replacing any that has the same id. */
  put(collection: RecordCollection, record: StoredRecord): Promise<void>;
  /** Deletes a record, if it is there. */
  remove(collection: RecordCollection, id: string): Promise<void>;
  /** Returns the texts of all records in a collection, in any order. It may include expired ones. */
  list(collection: RecordCollection): Promise<string[]>;
}

/** Serialises a value as JSON in printable ASCII, which a record requires. Other characters become `\u` escapes. */
export function recordText(value: unknown): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(/[^ -~]/g, escape);
}
