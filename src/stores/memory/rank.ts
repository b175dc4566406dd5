import type { BudgetState } from '../../core/state.js';

/**
 * Ranks budgets by how much harm evicting them would do. `Banned` is a block made by `block()`, and `Blocked` any
 * other.
 */
export const Rank = { Open: 0, Exhausted: 1, Refused: 2, Blocked: 3, Banned: 4 } as const;
export type Rank = (typeof Rank)[keyof typeof Rank];

/** How many budgets have each rank. */
export type RankCounts = [number, number, number, number, number];

/** The ranks that a client can reach by its own calls, lowest first. */
const EARNED_RANKS = [Rank.Open, Rank.Exhausted, Rank.Refused, Rank.Blocked];
/**
 * No rank in `EARNED_RANKS` is evicted while it has at most this share of the store and another has more. Otherwise new
 * clients in a store full of higher ranks would evict each other, and never be limited.
 */
const RESERVED_SHARE = 0.1;

/**
 * Returns a budget's rank. It starts from `byAnswer`, the rank for its last outcome, and allows for blocks, leases and
 * strikes.
 */
export function rankOf(state: BudgetState, byAnswer: Rank, nowMs: number): Rank {
  if (nowMs < state.blockedUntilMs) return byAnswer === Rank.Banned ? byAnswer : Rank.Blocked;
  if (byAnswer === Rank.Banned) return Rank.Open;
  // Rank a budget with leases or strikes as exhausted, so that it is not among the first to be evicted.
  return byAnswer === Rank.Open && (state.leases || state.strikes) ? Rank.Exhausted : byAnswer;
}

/**
 * Picks the rank to evict from: the lowest that has more than its reserved share, or else the most numerous. Bans are
 * evicted only when they leave less than one share for the other ranks.
 */
export function rankToEvict(counts: Readonly<RankCounts>, maxKeys: number): Rank {
  const reserved = maxKeys * RESERVED_SHARE;
  let largest: Rank = Rank.Open;
  for (const rank of EARNED_RANKS) {
    if (counts[rank] > reserved) return rank;
    if (counts[rank] > counts[largest]) largest = rank;
  }
  return counts[largest] === 0 || counts[Rank.Banned] > maxKeys - reserved ? Rank.Banned : largest;
}
