import { type BudgetState, emptyState } from '../core/state.js';
import type { Charge } from '../core/store.js';

/**
 * Starts a block after a refusal, if the charge has a `blockMs`. With `blockStepsMs`, each block takes the next
 * length.
 */
export function blockOnRefusal(state: BudgetState, charge: Charge, nowMs: number): void {
  const { blockMs, blockStepsMs } = charge;
  if (blockMs === 0) return;
  // Start no new block while the last one is still on record. The client was already told when to retry, and a
  // second block would make that time wrong.
  forgetOldBlock(state, nowMs);
  if (state.blockedUntilMs > 0) return;
  if (!blockStepsMs) return void (state.blockedUntilMs = nowMs + blockMs);

  const count = Math.min(strikesAt(state, nowMs) + 1, blockStepsMs.length);
  endBlockAt(state, charge, nowMs + blockStepsMs[count - 1], count);
}

/**
 * Applies the `block` command. It never shortens an existing block, and does not advance the list of
 * `blockSeconds`.
 */
export function block(state: BudgetState, charge: Charge, nowMs: number): void {
  const endMs = Math.max(state.blockedUntilMs, nowMs + charge.blockMs);
  endBlockAt(state, charge, endMs, strikesAt(state, nowMs));
}

/**
 * Ends a block now. The block stays on record, so a client that is still over its limit is not blocked again at
 * once.
 */
export function unblock(state: BudgetState, charge: Charge, nowMs: number): void {
  if (nowMs < state.blockedUntilMs) endBlockAt(state, charge, nowMs, strikesAt(state, nowMs));
}

/**
 * Clears the record of a block once the block has ended and everything spent has lapsed. The budget then
 * behaves the same whether or not the store has deleted it yet.
 */
export function forgetOldBlock(state: BudgetState, nowMs: number): void {
  if (nowMs >= Math.max(state.untilMs, state.blockedUntilMs)) state.blockedUntilMs = 0;
}

/** Empties a sliding log whose block has ended, if the charge has `resetsAfterBlock`. */
export function resetAfterBlock(state: BudgetState, { resetsAfterBlock }: Charge, nowMs: number): void {
  if (resetsAfterBlock && state.blockedUntilMs > 0 && nowMs >= state.blockedUntilMs)
    Object.assign(state, emptyState());
}

function strikesAt({ strikes }: BudgetState, nowMs: number): number {
  return strikes && nowMs < strikes.untilMs ? strikes.count : 0;
}

/**
 * Sets the end of the block, and stores `count`, the number of blocks earned so far. That number is kept after
 * the block ends for as long as the longest block in `blockStepsMs`.
 */
function endBlockAt(state: BudgetState, { blockStepsMs }: Charge, endMs: number, count: number): void {
  state.blockedUntilMs = endMs;
  if (blockStepsMs && count > 0) state.strikes = { count, untilMs: endMs + Math.max(...blockStepsMs) };
}
