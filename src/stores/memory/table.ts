import type { BudgetState } from '../../core/state.js';
import { type Rank, type RankCounts, rankToEvict } from './rank.js';
import { ROW_HASH_BITS } from './rows.js';
import { Shard } from './shard.js';

/** A shard is swept or split in one go. At this size that takes a few milliseconds. */
export const SHARD_SIZE = 4096;
const MAX_SHARDS = 2 ** (32 - ROW_HASH_BITS);

/**
 * All the shards, which together hold at most `maxKeys` budgets. It starts with one and splits them in turn
 * (linear hashing), so that few budgets stay together in the processor's cache.
 */
export class Table {
  private readonly ranks: RankCounts = [0, 0, 0, 0, 0];
  readonly shards: Shard[] = [new Shard(this.ranks)];
  /** A power of two, so that the shards of a full table are equal, as eviction needs. */
  private readonly maxShards: number;
  /** The bits of a hash that choose a shard. The highest counts only for the shards that have been split. */
  private mask = 0;
  private cursor = 0;
  /** Nothing expires within a millisecond, so a flood needs one fruitless search in each. */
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

  /** Budgets may move to other shards and slots. */
  add(client: string, scopeId: number, hash: number, state: BudgetState, rank: Rank): void {
    this.shardOf(hash).add(client, scopeId, hash, state, rank);
    const { length } = this.shards;
    if (length < this.maxShards && this.size >= (length * SHARD_SIZE) / 2) this.split();
  }

  /** Frees room for newcomers, from expired budgets first. Returns whether a live one had to go. */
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

  /** Takes turns among the shards that have at least their part of the rank, so that none runs out of it. */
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
