import { RateLimitConfigError } from '../../core/errors.js';
import { STORE_FEATURES, type RateLimitStore, type StoreFeature } from '../../core/store.js';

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

  lackOf(ability: string, use: string): RateLimitConfigError {
    return new RateLimitConfigError(
      `The store (${this.store?.constructor?.name}) does not offer ${ability}, which is needed by ${use}. ` +
        'Use a built-in store, or add it to yours.',
    );
  }
}
