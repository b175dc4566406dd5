export type { IoRedisClient, NodeRedisClient, RedisClient } from './client.js';
export { RedisStore } from './redis-store.js';
export type { RedisStoreOptions } from './settings.js';
