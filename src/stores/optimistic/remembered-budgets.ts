import type { Codec } from './backend.js';

/** The memory for remembered budgets. It holds 50,000 to 100,000 that have no sliding log. */
export const MAX_REMEMBERED_BYTES = 32 * 2 ** 20;

/**
 * Caches the value that this process last saw of each budget. Every write verifies it, so a lost or stale entry costs
 * only a round trip. When `newer` is full it replaces `older`, whose entries are dropped.
 */
export class RememberedBudgets<Stored> {
  private newer = new Map<string, Stored>();
  private older = new Map<string, Stored>();
  private newerBytes = 0;

  constructor(private readonly codec: Pick<Codec<Stored>, 'bytesOf'>) {}

  get(key: string): Stored | undefined {
    return this.newer.get(key) ?? this.older.get(key);
  }

  set(key: string, stored: Stored): void {
    const replaced = this.newer.get(key);
    this.newerBytes += this.codec.bytesOf(stored) - (replaced ? this.codec.bytesOf(replaced) : 0);
    if (this.newerBytes > MAX_REMEMBERED_BYTES / 2) {
      this.older = this.newer;
      this.newer = new Map();
      this.newerBytes = this.codec.bytesOf(stored);
    }
    this.newer.set(key, stored);
  }
}
