import { type BudgetState, emptyState, expiresAtMs, HOUSEKEEPING_GRACE_MS } from '../../core/state.js';
import type { Charge, Outcome, StoreCommand, StoreResult } from '../../core/store.js';
import { applyCommand } from '../../strategies/apply-command.js';
import { hashOf } from './client-index.js';
import { Rank, Shard } from './shard.js';

/** A shard is swept in one go. At this size that takes a few milliseconds. */
const SHARD_SIZE = 4096;
const SWEEP_INTERVAL_MS = 1000;

/** Budgets in this process's memory. It answers at once, and never holds more than `maxKeys`. */
export class MemoryStore {
  private readonly shardsByScope = new Map<string, (Shard | undefined)[]>();
  private readonly shardsPerScope: number;
  private count = 0;
  private sweeper: NodeJS.Timeout | undefined;
  /** Nothing expires within a millisecond, so a flood can go on evicting there without a search. */
  private lastEviction: { readonly shard: Shard; readonly atMs: number } | undefined;

  // Scratch space for the command being executed, which is never more than one.
  private readonly states: BudgetState[] = [];
  private readonly shards: Shard[] = [];
  private readonly slots: number[] = [];

  /** Starts the sweeper, so it must be called outside any request. */
  constructor(
    private readonly maxKeys: number,
    private readonly clock: () => number = () => Date.now(),
  ) {
    this.shardsPerScope = Math.min(4096, 2 ** Math.max(0, Math.ceil(Math.log2(maxKeys / SHARD_SIZE))));
    this.scheduleSweep(this.sweep(), SWEEP_INTERVAL_MS);
  }

  /** How many budgets are held. */
  get size(): number {
    return this.count;
  }

  execute(command: StoreCommand): StoreResult {
    const { states, shards, slots } = this;
    const { charges } = command;
    for (let i = 0; i < charges.length; i++) {
      const hash = hashOf(charges[i].client);
      shards[i] = this.shardOf(charges[i], hash);
      slots[i] = shards[i].load(charges[i].client, hash, (states[i] ??= emptyState()));
    }
    const result = applyCommand(command, states, command.nowMs ?? this.clock());
    if (command.kind === 'peek') return result;

    let newcomers = 0;
    for (let i = 0; i < charges.length; i++) {
      if (slots[i] >= 0) shards[i].save(slots[i], states[i], rankOf(states[i], result, i));
      else if (expiresAtMs(states[i]) > 0) newcomers++;
    }
    if (newcomers > 0) this.addNewcomers(charges, result, newcomers);
    return result;
  }

  close(): void {
    clearTimeout(this.sweeper);
  }

  /** Room is made first: a newcomer that could evict itself would never be limited. */
  private addNewcomers(charges: readonly Charge[], result: StoreResult, newcomers: number): void {
    const { states, shards, slots } = this;
    while (this.count > 0 && this.count + newcomers > this.maxKeys) this.evict(result.nowMs);
    for (let i = 0; i < charges.length && this.count < this.maxKeys; i++) {
      if (slots[i] >= 0 || expiresAtMs(states[i]) === 0) continue;
      shards[i].save(shards[i].add(charges[i].client), states[i], rankOf(states[i], result, i));
      this.count++;
    }
  }

  private shardOf({ scope, strategy }: Charge, hash: number): Shard {
    let shards = this.shardsByScope.get(scope);
    if (!shards) this.shardsByScope.set(scope, (shards = new Array<undefined>(this.shardsPerScope)));
    return (shards[(hash >>> 20) & (this.shardsPerScope - 1)] ??= new Shard(strategy === 'slidingWindow'));
  }

  /** Removes expired budgets, or else one of the lowest rank, from the shard that has most of that rank. */
  private evict(nowMs: number): void {
    const last = this.lastEviction;
    if (last?.atMs === nowMs && last.shard.ranks[Rank.Open] > SHARD_SIZE / 4)
      return this.evictFrom(last.shard, Rank.Open);

    for (const rank of [Rank.Open, Rank.Exhausted, Rank.Refused]) {
      let fullest: Shard | undefined;
      for (const shards of this.shardsByScope.values()) {
        for (const shard of shards) {
          if (!shard) continue;
          if (shard.earliestExpiryMs <= nowMs && this.removeExpired(shard, nowMs) > 0) return;
          if (shard.ranks[rank] > (fullest?.ranks[rank] ?? 0)) fullest = shard;
        }
      }
      if (!fullest) continue;
      this.lastEviction = { shard: fullest, atMs: nowMs };
      return this.evictFrom(fullest, rank);
    }
  }

  private evictFrom(shard: Shard, rank: Rank): void {
    shard.evict(rank);
    this.count--;
  }

  private removeExpired(shard: Shard, timeMs: number): number {
    const removed = shard.removeExpired(timeMs);
    this.count -= removed;
    return removed;
  }

  /** Sweeps for ever, in slices. Yields how long to pause before the next. */
  private *sweep(): Generator<number, never> {
    for (;;) {
      const cutoffMs = this.clock() - HOUSEKEEPING_GRACE_MS;
      let work = 0;
      for (const [scope, shards] of this.shardsByScope) {
        for (const shard of shards) {
          work++;
          if (shard && shard.earliestExpiryMs <= cutoffMs) {
            work += shard.size;
            this.removeExpired(shard, cutoffMs);
          }
          if (work < SHARD_SIZE / 2) continue;
          work = 0;
          yield 1;
        }
        if (!shards.some((shard) => shard?.size)) this.shardsByScope.delete(scope);
      }
      yield SWEEP_INTERVAL_MS;
    }
  }

  private scheduleSweep(slices: Generator<number, never>, delayMs: number): void {
    this.sweeper = setTimeout(() => this.scheduleSweep(slices, slices.next().value), delayMs).unref();
  }
}

function rankOf(state: BudgetState, { outcomes, nowMs }: StoreResult, index: number): Rank {
  const outcome: Outcome | undefined = outcomes[index];
  if (nowMs < state.blockedUntilMs || outcome?.fits === false) return Rank.Refused;
  return outcome?.remaining === 0 ? Rank.Exhausted : Rank.Open;
}
