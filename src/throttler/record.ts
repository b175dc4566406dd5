import type { Decision } from '../limiter/charges/decision.js';

/** What throttler's guard is told of a request. It has the shape of throttler's `ThrottlerStorageRecord`. */
export interface RateLimitThrottlerRecord {
  /** The hits that count, this one included. */
  totalHits: number;
  /** Seconds until the oldest hit stops counting, or the block ends. */
  timeToExpire: number;
  isBlocked: boolean;
  /** Seconds until a refused client is admitted again. 0 for an admitted one. */
  timeToBlockExpire: number;
}

/** Describes a decision on one charge in throttler's terms. */
export function recordOf({ charges, outcomes, nowMs, allowed, used }: Decision): RateLimitThrottlerRecord {
  const { windowMs, blockMs } = charges[0];
  const { risesAtMs, retryAtMs } = outcomes[0];
  // The store gives no time if nothing counts or nothing can ever fit. Throttler quotes a whole window then.
  const secondsUntil = (atMs: number): number => Math.ceil((atMs ? atMs - nowMs : windowMs) / 1000);
  const timeToExpire = Math.min(secondsUntil(risesAtMs), secondsUntil(0));
  if (allowed) return { totalHits: Math.max(used, 1), timeToExpire, isBlocked: false, timeToBlockExpire: 0 };

  // The log holds only admitted requests. Throttler also counts the one that began the block, for a window.
  const countsRefusal = blockMs === 0 || nowMs < retryAtMs - blockMs + windowMs;
  return {
    totalHits: used + (countsRefusal ? 1 : 0),
    timeToExpire,
    isBlocked: true,
    timeToBlockExpire: secondsUntil(retryAtMs),
  };
}
