import { type BudgetState, emptyState, expiresAtMs } from '../../core/state.js';
import { Rank, type RankCounts } from './rank.js';
import { Rows } from './rows.js';

// The bits of a budget's mark: its rank, whether it was used more than once, and the shard's `clock` at its last use.
const RANK_MASK = 0b0111;
const HAS_RETURNED = 0b1000;
const TICK_SHIFT = 4;
const TICK = 1 << TICK_SHIFT;
/**
 * Eviction picks the idlest of this many budgets. It looks at up to `MAX_SAMPLE_SIZE` while all that it sees are young.
 */
const SAMPLE_SIZE = 20;
const MAX_SAMPLE_SIZE = 100;
/** A budget is young while the shard's uses since its last one are fewer than this share of the budgets of its rank. */
const YOUNG_SHARE = 0.75;

/** One part of the table's budgets, with the counts and clock that are needed to expire and evict them. */
export class Shard {
  /** No budget in this shard expires, and no ban ends, before this time. */
  earliestDueMs = Infinity;
  readonly ranks: RankCounts = [0, 0, 0, 0, 0];

  private rows = new Rows();
  /** A counter that advances at each write of a budget, to measure idleness. It wraps round at 32 bits. */
  private clock = 0;

  /** `storeRanks` counts the budgets of each rank in all shards. Each shard updates it along with its own `ranks`. */
  constructor(private readonly storeRanks: RankCounts) {}

  get size(): number {
    return this.rows.size;
  }

  /**
   * Reads a budget into `state`, and returns its slot, which is valid until the next add or removal. For an unknown
   * budget it clears `state` and returns -1.
   */
  load(client: string, scopeId: number, hash: number, state: BudgetState): number {
    const slot = this.rows.find(client, scopeId, hash);
    if (slot < 0) clearState(state);
    else this.rows.read(slot, state);
    return slot;
  }

  /** Writes the state and rank of an existing budget. A banned budget stays `Banned` for as long as it is blocked. */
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
      // Check the same slot again after a removal, because another budget may have moved into it.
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
   * Evicts the idlest of a sample of this rank's budgets. The shard must have at least one. Consecutive rows serve as
   * the sample, because their order comes from a secret hash. The start is random: evicting in row order would empty
   * some stretches of the table and crowd the others.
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

  /** Moves the budgets whose hash passes `isChosen` to `other`, which must be empty. */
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

  /**
   * Returns how many writes the shard has had since this budget's last. That is halved for a budget used more than
   * once, so that returning clients outlast one-off ones.
   */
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

/** Returns when the sweeper must next look at a budget: when its ban ends, or else when it expires. */
function dueAtMs(state: BudgetState, rank: Rank): number {
  return rank === Rank.Banned ? state.blockedUntilMs : expiresAtMs(state);
}

function clearState(state: BudgetState): void {
  state.spent = state.untilMs = state.blockedUntilMs = state.credit = 0;
  state.log = state.leases = state.strikes = undefined;
}
