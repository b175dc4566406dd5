export type { RateLimitThrottlerStorageOptions } from './options.js';
export type { RateLimitThrottlerRecord } from './record.js';
export { RateLimitThrottlerStorage } from './throttler-storage.js';
