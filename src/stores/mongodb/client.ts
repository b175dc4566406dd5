import { wrongClient } from '../wrong-client.js';

/** What the store needs of a `Db` from `mongodb`, such as Mongoose's `connection.db`. */
export interface MongoDatabase {
  readonly databaseName: string;
  readonly writeConcern?: { readonly w?: unknown } | undefined;
  collection(name: string, options: object): unknown;
  command(command: object, options: object): Promise<unknown>;
}

/** A document, as the driver gives it. */
export type Document = Readonly<Record<string, unknown>>;

/** One statement of a bulk write. */
export interface Update {
  readonly filter: object;
  readonly update: object;
  readonly upsert?: boolean;
}

/** What the store uses of a `Collection`. */
export interface Collection {
  find(filter: object, options: object): { toArray(): Promise<Document[]> };
  bulkWrite(updates: { updateOne: Update }[], options: object): Promise<{ matchedCount: number }>;
  updateOne(filter: object, update: object): Promise<{ matchedCount: number }>;
  findOneAndUpdate(filter: object, pipeline: object[], options: object): Promise<{ value: Document | null }>;
  replaceOne(filter: object, document: Document, options: object): Promise<unknown>;
  deleteOne(filter: object): Promise<unknown>;
  createIndex(fields: object, options: object): Promise<unknown>;
}

export const LOCATION = 'new MongoStore()';

/** Read options that override the app's, because a decision needs the primary's latest data. */
const FROM_PRIMARY = { readPreference: 'primary', readConcern: { level: 'local' } };

/** Returns the store's collection. It throws a `RateLimitConfigError` if `db` is not a MongoDB database. */
export function collectionOf(db: MongoDatabase, name: string): Collection {
  if (typeof db?.databaseName !== 'string') {
    const fix = "Pass client.db() from 'mongodb', or Mongoose's connection.db once it has connected.";
    throw wrongClient('db', db, LOCATION, fix);
  }
  // Keep the app's write concern, unless it is `w: 0`, because the store needs the result of each write.
  const answered = db.writeConcern?.w === 0 ? { writeConcern: { w: 1 } } : {};
  return db.collection(name, { ...FROM_PRIMARY, ...answered }) as Collection;
}

/** Reads the primary's time in Unix ms. */
export async function readServerMs(db: MongoDatabase): Promise<number> {
  const { localTime } = (await db.command({ hello: 1 }, { readPreference: 'primary' })) as Document;
  return Number(localTime);
}
