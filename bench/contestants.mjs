export const STRATEGIES = ['fixedWindow', 'slidingWindow', 'tokenBucket'];

/** Ours are named by their strategy. */
export const TITLES = {
  fixedWindow: 'fixed window',
  slidingWindow: 'sliding window',
  tokenBucket: 'token bucket',
  observed: 'with metrics and dashboard',
  flexible: 'rate-limiter-flexible',
  unprefixed: "rate-limiter-flexible with keyPrefix: ''",
  throttler: '@nestjs/throttler',
  headersOnly: 'a guard that only sets headers',
};

/**
 * A limit that refuses nothing in a run. Its window is about 20 days, near the longest that a peer's
 * timers allow, and does not end within the hour, so that every charge can be counted afterwards.
 */
export function roomyLimit(maxRequests = 10_000) {
  let windowSeconds = 20 * 86_400;
  while (windowSeconds - ((Date.now() / 1000) % windowSeconds) < 3600) windowSeconds -= 60;
  return { maxRequests, windowSeconds };
}

/** The most tokens that a bucket can have got back since `sinceMs`. The other strategies get none. */
export function refilledSince(sinceMs, contestant, { maxRequests, windowSeconds }) {
  return contestant === 'tokenBucket'
    ? Math.floor((((Date.now() - sinceMs) / 1000) * maxRequests) / windowSeconds)
    : 0;
}
