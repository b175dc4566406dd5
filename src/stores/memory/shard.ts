import { type BudgetState, expiresAtMs } from '../../core/state.js';
import { ClientIndex } from './client-index.js';

/** How much is lost by evicting a budget. The lowest rank goes first. */
export const Rank = { Open: 0, Exhausted: 1, Refused: 2 } as const;
export type Rank = (typeof Rank)[keyof typeof Rank];

const SPENT = 0;
const UNTIL = 1;
const BLOCKED_UNTIL = 2;
const CREDIT = 3;
const RANK = 4;
const ROW = 5;

/**
 * Some of one limit's budgets, as rows of one dense array of numbers. An object for each budget would
 * take twice the memory, and the garbage collector would have to visit them all.
 */
export class Shard {
  /** No budget here expires before this. */
  earliestExpiryMs = Infinity;
  /** How many budgets have each rank. */
  readonly ranks: number[] = [0, 0, 0];

  private readonly index = new ClientIndex();
  private readonly rows: number[] = [];
  private readonly logs: BudgetState['log'][] | undefined;
  private extras: (Pick<BudgetState, 'leases' | 'strikes'> | undefined)[] | undefined;
  private evictionCursor = 0;

  constructor(keepsLogs: boolean) {
    this.logs = keepsLogs ? [] : undefined;
  }

  get size(): number {
    return this.index.size;
  }

  /** Fills `state` with a client's budget, and returns its slot: good until a removal, and -1 if new. */
  load(client: string, hash: number, state: BudgetState): number {
    const slot = this.index.find(client, hash);
    if (slot < 0) {
      state.spent = state.untilMs = state.blockedUntilMs = state.credit = 0;
      state.log = state.leases = state.strikes = undefined;
      return -1;
    }
    const { rows } = this;
    state.spent = rows[slot * ROW + SPENT];
    state.untilMs = rows[slot * ROW + UNTIL];
    state.blockedUntilMs = rows[slot * ROW + BLOCKED_UNTIL];
    state.credit = rows[slot * ROW + CREDIT];
    state.log = this.logs?.[slot];
    state.leases = this.extras?.[slot]?.leases;
    state.strikes = this.extras?.[slot]?.strikes;
    return slot;
  }

  save(slot: number, state: BudgetState, rank: Rank): void {
    const { rows } = this;
    rows[slot * ROW + SPENT] = state.spent;
    rows[slot * ROW + UNTIL] = state.untilMs;
    rows[slot * ROW + BLOCKED_UNTIL] = state.blockedUntilMs;
    rows[slot * ROW + CREDIT] = state.credit;
    if (this.logs) this.logs[slot] = state.log;
    const { leases, strikes } = state;
    if (leases || strikes) (this.extras ??= [])[slot] = { leases, strikes };
    else if (this.extras) this.extras[slot] = undefined;
    if (rows[slot * ROW + RANK] !== rank) {
      this.ranks[rows[slot * ROW + RANK]]--;
      this.ranks[rank]++;
      rows[slot * ROW + RANK] = rank;
    }
    this.earliestExpiryMs = Math.min(this.earliestExpiryMs, expiresAtMs(state));
  }

  /** Gives a new client a slot. */
  add(client: string): number {
    this.rows.push(0, 0, 0, 0, Rank.Open);
    this.ranks[Rank.Open]++;
    return this.index.add(client);
  }

  /** Removes the budgets that had expired at `timeMs`, and returns how many. */
  removeExpired(timeMs: number): number {
    const { rows, size } = this;
    this.earliestExpiryMs = Infinity;
    for (let slot = size - 1; slot >= 0; slot--) {
      const expiryMs = Math.max(
        rows[slot * ROW + UNTIL],
        rows[slot * ROW + BLOCKED_UNTIL],
        this.extras?.[slot]?.strikes?.untilMs ?? 0,
      );
      if (expiryMs <= timeMs) this.remove(slot);
      else this.earliestExpiryMs = Math.min(this.earliestExpiryMs, expiryMs);
    }
    // Popping leaves an array its capacity; setting the length gives the memory back.
    rows.length = this.size * ROW;
    this.index.shrink();
    if (this.logs) this.logs.length = this.size;
    return size - this.size;
  }

  /** Removes one budget of a rank that this shard holds. The cursor takes the slots in turn. */
  evict(rank: Rank): void {
    do this.evictionCursor = (this.evictionCursor + 1) % this.size;
    while (this.rows[this.evictionCursor * ROW + RANK] !== rank);
    this.remove(this.evictionCursor);
  }

  /** The last row fills the gap. */
  private remove(slot: number): void {
    const { rows, logs } = this;
    const last = this.size - 1;
    this.ranks[rows[slot * ROW + RANK]]--;
    this.index.remove(slot);
    if (slot < last) {
      for (let field = 0; field < ROW; field++) rows[slot * ROW + field] = rows[last * ROW + field];
      if (logs) logs[slot] = logs[last];
      if (this.extras) this.extras[slot] = this.extras[last];
    }
    for (let field = 0; field < ROW; field++) rows.pop();
    logs?.pop();
  }
}
