import { RateLimitConfigError } from '../../core/errors.js';
import type { Limit } from '../../core/policy.js';
import { STORE_FEATURES, type RateLimitStore, type StoreFeature } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';

/** Tells which optional features the configured store supports. The memory store supports all of them. */
export class StoreOffer {
  private readonly features: readonly StoreFeature[];

  constructor(private readonly store: RateLimitStore | undefined) {
    this.features = store ? (store.features ?? []) : STORE_FEATURES;
  }

  has(feature: StoreFeature): boolean {
    return this.features.includes(feature);
  }

  /**
   * Throws a `RateLimitConfigError` if the store lacks the feature. `use` tells the message what needs it, and
   * where.
   */
  require(feature: StoreFeature, use: string): void {
    if (!this.has(feature)) throw this.lackOf(`the feature '${feature}'`, use);
  }

  /**
   * Returns a warning for each sliding window with no resolution whose log can outgrow the store's
   * `longestQuickLog`.
   */
  warningsFor(limits: readonly Limit[]): string[] {
    const longest = this.store?.longestQuickLog ?? Infinity;
    return limits.flatMap(({ name, strategy, resolutionMs, maxRequests }) =>
      TRAITS[strategy].keepsLog && !resolutionMs && typeof maxRequests === 'number' && maxRequests > longest
        ? `The policy ${JSON.stringify(name)} logs up to ${maxRequests} requests, and this store rewrites the log on ` +
          `each check, which is slow above ${longest}. Set resolutionSeconds to keep it short.`
        : [],
    );
  }

  lackOf(ability: string, use: string): RateLimitConfigError {
    return new RateLimitConfigError(
      `The store (${this.store?.constructor?.name}) does not offer ${ability}, which is needed by ${use}. ` +
        'Use a built-in store, or add it to yours.',
    );
  }
}
