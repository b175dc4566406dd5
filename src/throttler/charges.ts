import { createLimit, DEFAULT_POLICY, type Limit, MAX_LOG_ENTRIES } from '../core/policy.js';
import { createCharge, type LimitCharge } from '../limiter/charges/charge.js';
import { clientOfKey } from '../limiter/clients/client.js';
import type { ThrottlerSettings } from './options.js';

/**
 * A longer `ttl` or `blockDuration`, such as `Infinity`, is cut to these 100 years, which every store can represent.
 */
const LONGEST_MS = 100 * 365 * 86_400_000;
/** If an exact log would be too long for the store, its window is divided into this many steps instead. */
const COARSE_ENTRIES = 1000;
/** The cache of limits is cleared at this size, because a computed `ttl` can differ on every call. */
const MAX_CACHED_LIMITS = 1000;

/** Turns the arguments of throttler's `increment` into a charge on a sliding log. */
export class ThrottlerCharges {
  private readonly limits = new Map<string, Limit>();
  /** The most entries that an exact log may have in this store. */
  private readonly longestLog: number;

  constructor(private readonly settings: ThrottlerSettings) {
    const { storage } = settings;
    if (storage === 'memory') this.longestLog = MAX_LOG_ENTRIES;
    else if (!storage.features?.includes('resolution')) this.longestLog = Infinity;
    else this.longestLog = storage.longestQuickLog ?? MAX_LOG_ENTRIES;
  }

  chargeOf(key: string, ttl: number, limit: number, blockDuration: number, name: string): LimitCharge {
    const windowMs = clamp(Math.ceil(ttl), 1, LONGEST_MS);
    const blockMs = clamp(Math.ceil(blockDuration), 0, LONGEST_MS);
    // Round a fractional limit as throttler does: 2.5 admits two requests with a block duration, and three without.
    const maximum = clamp(blockMs > 0 ? Math.floor(limit) : Math.ceil(limit), 0, Number.MAX_SAFE_INTEGER);
    // Use a coarse log if an exact one could outgrow the store. That has at most one entry per request and per
    // millisecond.
    const isCoarse = Math.min(maximum, windowMs) > this.longestLog;
    const policy = this.limitOf(name, windowMs, blockMs, isCoarse);
    // With a `ttl` of 0 the cost is 0, because such a hit would expire before the next one.
    const charge = createCharge(policy, clientOfKey(key), maximum, ttl > 0 ? 1 : 0);
    return Object.assign(charge, { resolutionMs: policy.resolutionMs, resetsAfterBlock: blockMs > 0 });
  }

  private limitOf(name: string, windowMs: number, blockMs: number, isCoarse: boolean): Limit {
    const id = `${windowMs} ${blockMs} ${isCoarse} ${name}`;
    const cached = this.limits.get(id);
    if (cached) return cached;

    const fields = {
      ...DEFAULT_POLICY,
      ...this.settings.defaultPolicy,
      strategy: 'slidingWindow' as const,
      windowSeconds: windowMs / 1000,
      blockSeconds: blockMs / 1000,
      resolutionSeconds: isCoarse ? Math.ceil(windowMs / COARSE_ENTRIES) / 1000 : undefined,
    };
    // The scope leaves out the window, because throttler keeps a key's hits when its ttl changes. Otherwise a
    // ttl such as "the time until midnight" would give every request a new budget.
    const scope = JSON.stringify(['slidingWindow', 'throttler', name]);
    const limit = { ...createLimit(name, fields, 'named', this.settings.location), scope };
    if (this.limits.size >= MAX_CACHED_LIMITS) this.limits.clear();
    this.limits.set(id, limit);
    return limit;
  }
}

function clamp(value: number, min: number, max: number): number {
  return value > min ? Math.min(value, max) : min;
}
