// Two storages for @nestjs/throttler, called as its guard calls them.
import assert from 'node:assert/strict';
import { redisClient } from './clients.mjs';
import { STORE_TIMEOUT_MS, storageFor } from './ours.mjs';
import { load } from './package.mjs';

function limiterOn(storage, { name }, { maxRequests, windowSeconds }) {
  const ttl = windowSeconds * 1000;
  const increment = (key) => storage.increment(key, ttl, maxRequests, ttl, name);
  return {
    check: increment,
    isSound: ({ isBlocked }) => !isBlocked,
    // A storage can be read only by counting one more hit.
    spent: async (key) => (await increment(key)).totalHits - 1,
  };
}

/** Under `'deny'`, a check that the store did not decide fails the run. A frozen store gets the defaults. */
export async function openOurStorage(place, limit, contestant) {
  const { RateLimitThrottlerStorage } = await load(contestant, '/throttler');
  const strict = contestant.hasDefaults ? {} : { storeTimeoutMs: STORE_TIMEOUT_MS, onStoreError: 'deny' };
  const storage = await storageFor(contestant, place);
  return limiterOn(new RateLimitThrottlerStorage({ storage, ...strict }), place, limit);
}

export async function openNestLabStorage(place, limit) {
  assert.equal(place.store, 'redis');
  const { ThrottlerStorageRedisService } = await import('@nest-lab/throttler-storage-redis');
  return limiterOn(new ThrottlerStorageRedisService(redisClient(place.url)), place, limit);
}
