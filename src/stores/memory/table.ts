import type { BudgetState } from '../../core/state.js';
import { type Rank, type RankCounts, rankToEvict } from './rank.js';
import { ROW_HASH_BITS } from './rows.js';
import { Shard } from './shard.js';

/**
 * About the most budgets in a shard. A shard is swept or split in one go, which at this size takes a few milliseconds.
 */
export const SHARD_SIZE = 4096;
const MAX_SHARDS = 2 ** (32 - ROW_HASH_BITS);

/**
 * A hash table of at most `maxKeys` budgets, divided into shards. It starts with one shard and splits them in turn as
 * it grows (linear hashing), so that a small table stays compact enough for the processor's cache.
 */
export class Table {
  private readonly ranks: RankCounts = [0, 0, 0, 0, 0];
  readonly shards: Shard[] = [new Shard(this.ranks)];
  /**
   * The number of shards in a full table. It is a power of two, so that all are equally large, which eviction relies
   * on.
   */
  private readonly maxShards: number;
  /**
   * Masks the bits of a hash that choose a shard. Its highest bit is ignored for shards that have not been split yet.
   */
  private mask = 0;
  private cursor = 0;
  /** When a search for expired budgets last found none. It is not repeated within the same millisecond. */
  private searchedAtMs = NaN;

  constructor(private readonly maxKeys: number) {
    this.maxShards = Math.min(MAX_SHARDS, 2 ** Math.ceil(Math.log2(maxKeys / SHARD_SIZE)));
  }

  get size(): number {
    return this.ranks.reduce((sum, count) => sum + count);
  }

  shardOf(hash: number): Shard {
    const index = (hash >>> ROW_HASH_BITS) & this.mask;
    return this.shards[index < this.shards.length ? index : index & (this.mask >> 1)];
  }

  /** Adds a budget, and splits a shard if the table has grown enough. Other budgets' shards and slots may change. */
  add(client: string, scopeId: number, hash: number, state: BudgetState, rank: Rank): void {
    this.shardOf(hash).add(client, scopeId, hash, state, rank);
    const { length } = this.shards;
    if (length < this.maxShards && this.size >= (length * SHARD_SIZE) / 2) this.split();
  }

  /**
   * Makes room for `newcomers` more budgets, removing expired ones first. Returns whether it had to evict a live one.
   */
  makeRoom(newcomers: number, nowMs: number): boolean {
    let hasEvicted = false;
    while (this.size > Math.max(0, this.maxKeys - newcomers)) {
      if (this.removeSomeExpired(nowMs)) continue;
      this.evict();
      hasEvicted = true;
    }
    return hasEvicted;
  }

  private split(): void {
    const index = this.shards.length;
    if (index > this.mask) this.mask = this.mask * 2 + 1;
    const added = (this.shards[index] = new Shard(this.ranks));
    this.shards[index & (this.mask >> 1)].moveTo(added, (hash) => this.shardOf(hash) === added);
  }

  private removeSomeExpired(nowMs: number): boolean {
    if (this.searchedAtMs === nowMs) return false;
    for (let left = this.shards.length; left > 0; left--) {
      const shard = this.nextShard();
      if (shard.earliestDueMs <= nowMs && shard.removeExpired(nowMs) > 0) return true;
    }
    this.searchedAtMs = nowMs;
    return false;
  }

  /**
   * Evicts one budget of the rank that `rankToEvict` picks, from the next shard with at least the average number of
   * those.
   */
  private evict(): void {
    const rank = rankToEvict(this.ranks, this.maxKeys);
    for (;;) {
      const shard = this.nextShard();
      if (shard.ranks[rank] * this.shards.length >= this.ranks[rank]) return shard.evict(rank);
    }
  }

  private nextShard(): Shard {
    return this.shards[(this.cursor = (this.cursor + 1) % this.shards.length)];
  }
}
