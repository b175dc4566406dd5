import type { RateLimitStore, StoreCommand, StoreContext, StoreResult } from '../core/store.js';

/**
 * Holds commands back while a store opens. The limiter can so take checks at once, and their time limit covers
 * the opening too. Start-up's own wait is longer than a request should have to wait.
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
