import { type RankCounts, rankToEvict } from './rank.js';
import { Shard } from './shard.js';

/** A shard is swept in one go. At this size that takes a few milliseconds. */
export const SHARD_SIZE = 4096;
const MAX_SHARDS = 4096;

/** All the shards, which together hold at most `maxKeys` budgets. */
export class Table {
  /** Each is made when its first budget is asked for. */
  readonly shards: (Shard | undefined)[];
  private readonly ranks: RankCounts = [0, 0, 0, 0, 0];
  private cursor = 0;
  /** Nothing expires within a millisecond, so a flood needs one fruitless search in each. */
  private searchedAtMs = NaN;

  constructor(private readonly maxKeys: number) {
    const length = Math.min(MAX_SHARDS, 2 ** Math.max(0, Math.ceil(Math.log2(maxKeys / SHARD_SIZE))));
    this.shards = new Array<undefined>(length).fill(undefined);
  }

  get size(): number {
    return this.ranks.reduce((sum, count) => sum + count);
  }

  shardOf(hash: number): Shard {
    return (this.shards[(hash >>> 20) & (this.shards.length - 1)] ??= new Shard(this.ranks));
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

  private removeSomeExpired(nowMs: number): boolean {
    if (this.searchedAtMs === nowMs) return false;
    for (let left = this.shards.length; left > 0; left--) {
      const shard = this.nextShard();
      if (shard && shard.earliestDueMs <= nowMs && shard.removeExpired(nowMs) > 0) return true;
    }
    this.searchedAtMs = nowMs;
    return false;
  }

  /** Takes turns among the shards that have at least their part of the rank, so that none runs out of it. */
  private evict(): void {
    const rank = rankToEvict(this.ranks, this.maxKeys);
    for (;;) {
      const shard = this.nextShard();
      if (shard && shard.ranks[rank] * this.shards.length >= this.ranks[rank]) return shard.evict(rank);
    }
  }

  private nextShard(): Shard | undefined {
    return this.shards[(this.cursor = (this.cursor + 1) & (this.shards.length - 1))];
  }
}
