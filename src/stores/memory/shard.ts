import { type BudgetState, expiresAtMs } from '../../core/state.js';
import { ClientIndex } from './client-index.js';
import { Rank, type RankCounts } from './rank.js';

const SPENT = 0;
const UNTIL = 1;
const BLOCKED_UNTIL = 2;
const CREDIT = 3;
const ROW = 4;

/**
 * A budget's mark is its rank, plus the rounds of eviction that will spare it: one for each use, up to two. So a
 * client that comes back outlasts those that come once.
 */
const RANK_BITS = 0b0111;
const REPRIEVE = 0b1000;
const MAX_REPRIEVES = 2 * REPRIEVE;

/** What does not fit a row. A log that comes alone is kept bare, which saves an object for each. */
type Extra = number[] | Pick<BudgetState, 'log' | 'leases' | 'strikes'> | undefined;

/**
 * Some of the budgets, as rows of one dense array of numbers. An object for each budget would take twice
 * the memory, and the garbage collector would have to visit them all.
 */
export class Shard {
  /** No budget here expires, and no ban ends, before this. */
  earliestDueMs = Infinity;
  readonly ranks: RankCounts = [0, 0, 0, 0, 0];

  private readonly index = new ClientIndex();
  private rows = new Float64Array(0);
  private marks = new Uint8Array(0);
  /** Made when the first budget needs it. */
  private extras: Extra[] | undefined;
  /** For each rank, the slot of its last eviction. */
  private readonly cursors = this.ranks.map(() => -1);

  /** `storeRanks` is shared by all shards, and each keeps it up to date. */
  constructor(private readonly storeRanks: RankCounts) {}

  get size(): number {
    return this.index.size;
  }

  /** Fills `state` with a budget, and returns its slot: good until a removal, and -1 if it is not held. */
  load(client: string, scopeId: number, hash: number, state: BudgetState): number {
    const slot = this.index.find(client, scopeId, hash);
    state.log = state.leases = state.strikes = undefined;
    if (slot < 0) {
      state.spent = state.untilMs = state.blockedUntilMs = state.credit = 0;
      return slot;
    }
    const { rows } = this;
    state.spent = rows[slot * ROW + SPENT];
    state.untilMs = rows[slot * ROW + UNTIL];
    state.blockedUntilMs = rows[slot * ROW + BLOCKED_UNTIL];
    state.credit = rows[slot * ROW + CREDIT];
    const extra = this.extras?.[slot];
    if (Array.isArray(extra)) state.log = extra;
    else if (extra) ({ log: state.log, leases: state.leases, strikes: state.strikes } = extra);
    return slot;
  }

  /** A ban keeps its rank for as long as the budget is blocked. */
  save(slot: number, state: BudgetState, rank: Rank): void {
    const { rows } = this;
    rows[slot * ROW + SPENT] = state.spent;
    rows[slot * ROW + UNTIL] = state.untilMs;
    rows[slot * ROW + BLOCKED_UNTIL] = state.blockedUntilMs;
    rows[slot * ROW + CREDIT] = state.credit;
    const { log, leases, strikes } = state;
    const extra = leases || strikes ? { log, leases, strikes } : log;
    if (extra || this.extras) (this.extras ??= new Array<Extra>(this.size).fill(undefined))[slot] = extra;

    const kept = rank === Rank.Blocked && this.rankAt(slot) === Rank.Banned ? Rank.Banned : rank;
    this.setRank(slot, kept);
    const dueMs = kept === Rank.Banned ? state.blockedUntilMs : expiresAtMs(state);
    if (dueMs < this.earliestDueMs) this.earliestDueMs = dueMs;
  }

  /** Gives a new budget a slot, which `save` must fill next. */
  add(client: string, scopeId: number, hash: number): number {
    if (this.size === this.marks.length) this.resize();
    this.marks[this.size] = Rank.Open;
    this.count(Rank.Open, 1);
    this.extras?.push(undefined);
    return this.index.add(client, scopeId, hash);
  }

  /** Removes the budgets that had expired at `timeMs`, and returns how many. */
  removeExpired(timeMs: number): number {
    const { size } = this;
    let earliestMs = Infinity;
    for (let slot = size - 1; slot >= 0; slot--) {
      const blockedUntilMs = this.rows[slot * ROW + BLOCKED_UNTIL];
      if (this.rankAt(slot) === Rank.Banned && blockedUntilMs <= timeMs) this.setRank(slot, Rank.Open);
      const dueMs = this.rankAt(slot) === Rank.Banned ? blockedUntilMs : this.expiresAtMs(slot);
      if (dueMs <= timeMs) this.remove(slot);
      else earliestMs = Math.min(earliestMs, dueMs);
    }
    this.earliestDueMs = earliestMs;
    if (this.size < this.marks.length / 2) this.resize();
    this.index.shrink();
    if (this.extras) this.extras.length = this.size;
    return size - this.size;
  }

  /**
   * Removes one budget of a rank that this shard holds: the next in turn that has no reprieve left. The newest
   * budget fills its slot, behind the cursor, and so is safe for a whole round.
   */
  evict(rank: Rank): void {
    let slot = this.marks.indexOf(rank, this.cursors[rank] + 1);
    while (slot < 0 || slot >= this.size) {
      this.startRound(rank);
      slot = this.marks.indexOf(rank);
    }
    this.cursors[rank] = slot;
    this.remove(slot);
  }

  private startRound(rank: Rank): void {
    const { marks, size } = this;
    for (let slot = 0; slot < size; slot++) {
      if (this.rankAt(slot) === rank && marks[slot] >= REPRIEVE) marks[slot] -= REPRIEVE;
    }
  }

  private expiresAtMs(slot: number): number {
    const extra = this.extras?.[slot];
    const strikesEndMs = Array.isArray(extra) ? 0 : (extra?.strikes?.untilMs ?? 0);
    return Math.max(this.rows[slot * ROW + UNTIL], this.rows[slot * ROW + BLOCKED_UNTIL], strikesEndMs);
  }

  private rankAt(slot: number): Rank {
    return (this.marks[slot] & RANK_BITS) as Rank;
  }

  private setRank(slot: number, rank: Rank): void {
    if (this.rankAt(slot) !== rank) {
      this.count(this.rankAt(slot), -1);
      this.count(rank, 1);
    }
    this.marks[slot] = rank + Math.min(MAX_REPRIEVES, (this.marks[slot] & ~RANK_BITS) + REPRIEVE);
  }

  private count(rank: Rank, change: number): void {
    this.ranks[rank] += change;
    this.storeRanks[rank] += change;
  }

  /** The last row fills the gap. */
  private remove(slot: number): void {
    const { rows, marks, extras } = this;
    const last = this.size - 1;
    this.count(this.rankAt(slot), -1);
    this.index.remove(slot);
    for (let field = 0; field < ROW; field++) rows[slot * ROW + field] = rows[last * ROW + field];
    marks[slot] = marks[last];
    if (extras) extras[slot] = extras[last];
    extras?.pop();
  }

  /** Leaves room for a quarter more budgets. */
  private resize(): void {
    const { rows, marks, size } = this;
    const capacity = size + (size >>> 2) + 8;
    (this.rows = new Float64Array(capacity * ROW)).set(rows.subarray(0, size * ROW));
    (this.marks = new Uint8Array(capacity)).set(marks.subarray(0, size));
  }
}
