import { RateLimitConfigError } from '../../core/errors.js';
import type { Limit } from '../../core/policy.js';
import { STORE_FEATURES, type RateLimitStore, type StoreFeature } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';

/** What the configured store can do beyond the basic interface. Memory can do everything. */
export class StoreOffer {
  private readonly features: readonly StoreFeature[];

  constructor(private readonly store: RateLimitStore | undefined) {
    this.features = store ? (store.features ?? []) : STORE_FEATURES;
  }

  has(feature: StoreFeature): boolean {
    return this.features.includes(feature);
  }

  /** `use` says what asks for the feature, and where. */
  require(feature: StoreFeature, use: string): void {
    if (!this.has(feature)) throw this.lackOf(`the feature '${feature}'`, use);
  }

  /** One warning for each policy whose exact log the store would be slow on. */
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
