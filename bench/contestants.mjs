// A contestant is `{ library, policy?, driver?, storeOptions?, packageFolder? }`. See subjects/.
export const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'];

/** `policy` is a strategy, or any options of the module. */
export function ours(policy, setUp = {}) {
  return { library: 'ours', policy: typeof policy === 'string' ? { strategy: policy } : policy, ...setUp };
}

export const everyStrategy = (setUp) => STRATEGIES.map((strategy) => ours(strategy, setUp));

export const FLEXIBLE = { library: 'rate-limiter-flexible' };
export const HITLIMIT = { library: 'hitlimit' };
export const THROTTLER = { library: '@nestjs/throttler' };
export const OUR_STORAGE = { library: 'RateLimitThrottlerStorage' };
export const NEST_LAB_STORAGE = { library: '@nest-lab/throttler-storage-redis' };
export const SEMAPHORE = { library: 'redis-semaphore' };
export const EXPRESS_RATE_LIMIT = { library: 'express-rate-limit' };
export const HEADERS_ONLY = { library: 'a guard that only sets headers' };

/**
 * A limit that refuses nothing in a run. Its window is about 20 days, near the longest that a peer's
 * timers allow, and does not end within the hour, so that every charge can be counted afterwards.
 */
export function roomyLimit(maxRequests = 100_000) {
  let windowSeconds = 20 * 86_400;
  while (windowSeconds - ((Date.now() / 1000) % windowSeconds) < 3600) windowSeconds -= 60;
  return { maxRequests, windowSeconds };
}

/** The most tokens that a bucket can have got back since `sinceMs`. The other strategies get none. */
export function refilledSince(sinceMs, { policy }, { maxRequests, windowSeconds }) {
  return policy?.strategy === 'tokenBucket'
    ? Math.ceil((((Date.now() - sinceMs) / 1000) * maxRequests) / windowSeconds)
    : 0;
}
