import { type BudgetState, emptyState } from '../core/state.js';
import type { Charge } from '../core/store.js';

/** Locks the client out after a refusal, if its limit says so. */
export function blockOnRefusal(state: BudgetState, charge: Charge, nowMs: number): void {
  const { blockMs, blockStepsMs } = charge;
  if (blockMs === 0) return;
  // A refusal that follows a block starts no other, or the retry time already given would be false.
  forgetOldBlock(state, nowMs);
  if (state.blockedUntilMs > 0) return;
  if (!blockStepsMs) return void (state.blockedUntilMs = nowMs + blockMs);

  const count = Math.min(strikesAt(state, nowMs) + 1, blockStepsMs.length);
  endBlockAt(state, charge, nowMs + blockStepsMs[count - 1], count);
}

/** Locks the client out on command. It never shortens a block, and is not a strike. */
export function block(state: BudgetState, charge: Charge, nowMs: number): void {
  const endMs = Math.max(state.blockedUntilMs, nowMs + charge.blockMs);
  endBlockAt(state, charge, endMs, strikesAt(state, nowMs));
}

/** Ends a block as if its time were up, so a client that is still over its limit does not earn another. */
export function unblock(state: BudgetState, charge: Charge, nowMs: number): void {
  if (nowMs < state.blockedUntilMs) endBlockAt(state, charge, nowMs, strikesAt(state, nowMs));
}

/** Once a block and all that was spent are over, the budget is as good as new, whether or not it was swept. */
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

/** Strikes are remembered for the longest step after the last block ends. */
function endBlockAt(state: BudgetState, { blockStepsMs }: Charge, endMs: number, count: number): void {
  state.blockedUntilMs = endMs;
  if (blockStepsMs && count > 0) state.strikes = { count, untilMs: endMs + Math.max(...blockStepsMs) };
}
