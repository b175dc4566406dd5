import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';

/**
 * Wraps a store so that commands wait until its `open` has finished. The limiter can then take checks at once, and a
 * check waits for the opening only up to its own timeout, which is shorter than start-up's.
 */
export class OpeningStore implements RateLimitStore {
  readonly features: RateLimitStore['features'];
  private opening: Promise<unknown> | undefined;

  constructor(private readonly store: RateLimitStore) {
    this.features = store.features;
  }

  async open(context: StoreContext): Promise<void> {
    try {
      await (this.opening = this.store.open?.(context));
    } finally {
      this.stopWaiting();
    }
  }

  /** Lets later commands through, even if `open` never ends. */
  stopWaiting(): void {
    this.opening = undefined;
  }

  execute(command: StoreCommand): Promise<StoreResult> {
    const execute = (): Promise<StoreResult> => this.store.execute(command);
    return this.opening?.then(execute, execute) ?? execute();
  }

  async close(): Promise<void> {
    await this.store.close?.();
  }
}
