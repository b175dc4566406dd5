import type { BudgetState } from '../../core/state.js';

/** How much is lost by evicting a budget. `Banned` is a block made on command, and `Blocked` any other. */
export const Rank = { Open: 0, Exhausted: 1, Refused: 2, Blocked: 3, Banned: 4 } as const;
export type Rank = (typeof Rank)[keyof typeof Rank];

/** How many budgets have each rank. */
export type RankCounts = [number, number, number, number, number];

/** The ranks that a client can reach by its own calls, lowest first. */
const EARNED_RANKS = [Rank.Open, Rank.Exhausted, Rank.Refused, Rank.Blocked];
/**
 * The share of the store that each of those keeps for itself. Without one, the newcomers to a store full of
 * higher ranks would evict each other, and never be limited.
 */
const RESERVED_SHARE = 0.1;

/** A budget's rank, given the one that its last answer alone would earn. */
export function rankOf(state: BudgetState, byAnswer: Rank, nowMs: number): Rank {
  if (nowMs < state.blockedUntilMs) return byAnswer === Rank.Banned ? byAnswer : Rank.Blocked;
  if (byAnswer === Rank.Banned) return Rank.Open;
  // Work in progress and a record of blocks are worth as much as a budget that is used up.
  return byAnswer === Rank.Open && (state.leases || state.strikes) ? Rank.Exhausted : byAnswer;
}

/** The lowest rank that has more than its share, or else the most numerous. Bans go only to leave one share. */
export function rankToEvict(counts: Readonly<RankCounts>, maxKeys: number): Rank {
  const reserved = maxKeys * RESERVED_SHARE;
  let largest: Rank = Rank.Open;
  for (const rank of EARNED_RANKS) {
    if (counts[rank] > reserved) return rank;
    if (counts[rank] > counts[largest]) largest = rank;
  }
  return counts[largest] === 0 || counts[Rank.Banned] > maxKeys - reserved ? Rank.Banned : largest;
}
