import { type BudgetState, emptyState, expiresAtMs } from '../../core/state.js';
import { Rank, type RankCounts } from './rank.js';
import { Rows } from './rows.js';

// A budget's mark holds its rank, whether it has been used more than once, and the shard's clock at its last use.
const RANK_MASK = 0b0111;
const HAS_RETURNED = 0b1000;
const TICK_SHIFT = 4;
const TICK = 1 << TICK_SHIFT;
/** Eviction takes the idlest of so many, or of up to the larger number while all of them are young. */
const SAMPLE_SIZE = 20;
const MAX_SAMPLE_SIZE = 100;
/** A budget is young until the shard has had so many uses for each budget of its rank. */
const YOUNG_SHARE = 0.75;

/** Some of the budgets, with what it takes to expire and evict them. */
export class Shard {
  /** No budget here expires, and no ban ends, before this. */
  earliestDueMs = Infinity;
  readonly ranks: RankCounts = [0, 0, 0, 0, 0];

  private rows = new Rows();
  /** It ticks at each use of a budget, and wraps round at 32 bits. */
  private clock = 0;

  /** `storeRanks` is shared by all shards, and each keeps it up to date. */
  constructor(private readonly storeRanks: RankCounts) {}

  get size(): number {
    return this.rows.size;
  }

  /** Fills `state` with a budget, and returns its slot: good until one is added or removed, and -1 if it is not held. */
  load(client: string, scopeId: number, hash: number, state: BudgetState): number {
    const slot = this.rows.find(client, scopeId, hash);
    if (slot < 0) clearState(state);
    else this.rows.read(slot, state);
    return slot;
  }

  /** A ban keeps its rank for as long as the budget is blocked. */
  save(slot: number, state: BudgetState, rank: Rank): void {
    const old = this.rankAt(slot);
    if (rank === Rank.Blocked && old === Rank.Banned) rank = old;
    if (rank !== old) {
      this.count(old, -1);
      this.count(rank, 1);
    }
    this.write(slot, state, rank, HAS_RETURNED);
  }

  add(client: string, scopeId: number, hash: number, state: BudgetState, rank: Rank): void {
    if (this.rows.isFull) this.rows = this.rows.copy();
    this.count(rank, 1);
    this.write(this.rows.add(client, scopeId, hash), state, rank, 0);
  }

  /** Removes the budgets that had expired at `timeMs`, and returns how many. */
  removeExpired(timeMs: number): number {
    const { rows, size } = this;
    const state = emptyState();
    let earliestMs = Infinity;
    for (let slot = 0; slot < rows.capacity; slot++) {
      // Another budget may move into the slot of one that is removed.
      while (rows.holds(slot)) {
        rows.read(slot, state);
        if (this.rankAt(slot) === Rank.Banned && state.blockedUntilMs <= timeMs)
          this.save(slot, state, Rank.Open);
        const dueMs = dueAtMs(state, this.rankAt(slot));
        if (dueMs > timeMs) {
          earliestMs = Math.min(earliestMs, dueMs);
          break;
        }
        this.remove(slot);
      }
    }
    this.earliestDueMs = earliestMs;
    if (rows.isSparse) this.rows = rows.copy();
    return size - this.size;
  }

  /**
   * Removes a long idle budget of a rank that this shard holds. Rows are in the order of a secret hash, so a run
   * of them serves as a sample, though earlier evictions leave some runs with only young budgets. It starts at
   * random, since to work through them in turn would crowd those ahead.
   */
  evict(rank: Rank): void {
    const { rows } = this;
    const count = this.ranks[rank];
    let victim = -1;
    let longestIdle = -1;
    let slot = (Math.random() * rows.capacity) | 0;
    let sampleSize = MAX_SAMPLE_SIZE;
    for (let seen = 0; seen < sampleSize && seen < count; slot = rows.after(slot)) {
      if (!rows.holds(slot) || this.rankAt(slot) !== rank) continue;
      seen++;
      const idle = this.idlenessAt(slot);
      if (idle <= longestIdle) continue;
      longestIdle = idle;
      victim = slot;
      if (idle >= count * YOUNG_SHARE) sampleSize = SAMPLE_SIZE;
    }
    this.remove(victim);
  }

  /** Hands the budgets whose hashes are chosen to a shard that is empty. */
  moveTo(other: Shard, isChosen: (hash: number) => boolean): void {
    other.rows = this.rows.copy(isChosen);
    this.rows = this.rows.copy((hash) => !isChosen(hash));
    other.earliestDueMs = this.earliestDueMs;
    other.clock = this.clock;
    for (let slot = 0; slot < other.rows.capacity; slot++) {
      if (!other.rows.holds(slot)) continue;
      other.ranks[other.rankAt(slot)]++;
      this.ranks[other.rankAt(slot)]--;
    }
  }

  private write(slot: number, state: BudgetState, rank: Rank, flags: number): void {
    this.clock = (this.clock + TICK) | 0;
    this.rows.write(slot, state);
    this.rows.setMark(slot, this.clock | flags | rank);
    const dueMs = dueAtMs(state, rank);
    if (dueMs < this.earliestDueMs) this.earliestDueMs = dueMs;
  }

  private remove(slot: number): void {
    this.count(this.rankAt(slot), -1);
    this.rows.remove(slot);
  }

  private rankAt(slot: number): Rank {
    return (this.rows.markAt(slot) & RANK_MASK) as Rank;
  }

  /** Uses of the shard since this budget's last. Half count for a client that has come back, which so outlasts others. */
  private idlenessAt(slot: number): number {
    const mark = this.rows.markAt(slot);
    const uses = (this.clock - (mark & -TICK)) >>> TICK_SHIFT;
    return mark & HAS_RETURNED ? uses / 2 : uses;
  }

  private count(rank: Rank, change: number): void {
    this.ranks[rank] += change;
    this.storeRanks[rank] += change;
  }
}

/** When a budget next needs the sweeper: to lose the rank of a ban, or else to go. */
function dueAtMs(state: BudgetState, rank: Rank): number {
  return rank === Rank.Banned ? state.blockedUntilMs : expiresAtMs(state);
}

function clearState(state: BudgetState): void {
  state.spent = state.untilMs = state.blockedUntilMs = state.credit = 0;
  state.log = state.leases = state.strikes = undefined;
}
