import type { Decision } from '../limiter/charges/decision.js';

/** What throttler's guard is told of a request. It has the shape of throttler's `ThrottlerStorageRecord`. */
export interface RateLimitThrottlerRecord {
  /** The number of requests in the window, including this one. */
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
  // Turns a time into seconds from now. The store gives 0 if nothing is counted or nothing can ever fit, and throttler
  // reports a whole window in those cases.
  const secondsUntil = (atMs: number): number => Math.ceil((atMs ? atMs - nowMs : windowMs) / 1000);
  const timeToExpire = Math.min(secondsUntil(risesAtMs), secondsUntil(0));
  if (allowed) return { totalHits: Math.max(used, 1), timeToExpire, isBlocked: false, timeToBlockExpire: 0 };

  // Our log holds only admitted requests, but throttler also counts the refused one that began a block, for one window.
  // Add it, so that `totalHits` matches.
  const countsRefusal = blockMs === 0 || nowMs < retryAtMs - blockMs + windowMs;
  return {
    totalHits: used + (countsRefusal ? 1 : 0),
    timeToExpire,
    isBlocked: true,
    timeToBlockExpire: secondsUntil(retryAtMs),
  };
}
