export type { MongoDatabase } from './client.js';
export { MongoStore, type MongoStoreOptions } from './mongo.store.js';
