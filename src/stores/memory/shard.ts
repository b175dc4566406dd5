import { type BudgetState, emptyState, expiresAtMs } from '../../core/state.js';
import { Rank, type RankCounts } from './rank.js';
import { Rows } from './rows.js';

const RANK_BITS = 3;
const RANK_MASK = 2 ** RANK_BITS - 1;
const TICK = 2 ** RANK_BITS;
/** Eviction looks for a budget that has been idle while this share of its rank was replaced. */
const IDLE_SHARE = 7 / 8;
/** It asks this much less for each that it spares, so that it ends soon even if all were used lately. */
const IDLE_SHARE_STEP = 1 / 256;

/** Some of the budgets, with what it takes to expire and evict them. */
export class Shard {
  /** No budget here expires, and no ban ends, before this. */
  earliestDueMs = Infinity;
  readonly ranks: RankCounts = [0, 0, 0, 0, 0];

  private rows = new Rows();
  /**
   * For each rank, a clock that ticks whenever a budget comes to have that rank. Its low bits are the rank. A
   * budget's mark is the reading at its last use, and so tells both its rank and how long it has been idle.
   */
  private readonly clocks = Int32Array.from(Object.values(Rank));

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
      this.leave(old);
      this.enter(rank);
    }
    this.write(slot, state, rank);
  }

  add(client: string, scopeId: number, hash: number, state: BudgetState, rank: Rank): void {
    if (this.rows.isFull) this.rows = this.rows.copy();
    this.enter(rank);
    this.write(this.rows.add(client, scopeId, hash), state, rank);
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

  /** Removes a long idle budget of a rank that this shard holds. Taking them in turn would crowd the rows ahead. */
  evict(rank: Rank): void {
    const { rows } = this;
    for (let share = IDLE_SHARE; ;) {
      const slot = (Math.random() * rows.capacity) | 0;
      if (!rows.holds(slot) || this.rankAt(slot) !== rank) continue;
      const idleTicks = (this.clocks[rank] - rows.markAt(slot)) >>> RANK_BITS;
      if (idleTicks + 1 > this.ranks[rank] * share) return this.remove(slot);
      share -= IDLE_SHARE_STEP;
    }
  }

  /** Hands the budgets whose hashes are chosen to a shard that is empty. */
  moveTo(other: Shard, isChosen: (hash: number) => boolean): void {
    other.rows = this.rows.copy(isChosen);
    this.rows = this.rows.copy((hash) => !isChosen(hash));
    other.earliestDueMs = this.earliestDueMs;
    other.clocks.set(this.clocks);
    for (let slot = 0; slot < other.rows.capacity; slot++) {
      if (!other.rows.holds(slot)) continue;
      other.ranks[other.rankAt(slot)]++;
      this.ranks[other.rankAt(slot)]--;
    }
  }

  private write(slot: number, state: BudgetState, rank: Rank): void {
    this.rows.write(slot, state);
    this.rows.setMark(slot, this.clocks[rank]);
    const dueMs = dueAtMs(state, rank);
    if (dueMs < this.earliestDueMs) this.earliestDueMs = dueMs;
  }

  private remove(slot: number): void {
    this.leave(this.rankAt(slot));
    this.rows.remove(slot);
  }

  private rankAt(slot: number): Rank {
    return (this.rows.markAt(slot) & RANK_MASK) as Rank;
  }

  private enter(rank: Rank): void {
    this.clocks[rank] += TICK;
    this.ranks[rank]++;
    this.storeRanks[rank]++;
  }

  private leave(rank: Rank): void {
    this.ranks[rank]--;
    this.storeRanks[rank]--;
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
