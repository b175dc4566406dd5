import { type BudgetState, emptyState, expiresAtMs } from '../core/state.js';
import type { Charge, Outcome, StoreCommand, StoreResult } from '../core/store.js';
import type { Rule, Strategy } from '../core/strategy.js';
import { fixedWindow } from './fixed-window.js';
import { slidingWindow } from './sliding-window.js';
import { tokenBucket } from './token-bucket.js';

/**
 * Runs a command on the states of its budgets, given in the order of its charges, and changes them in
 * place. A store loads the states under a lock, calls this, and saves those that differ.
 */
export function applyCommand(
  command: StoreCommand,
  states: readonly BudgetState[],
  nowMs: number,
): StoreResult {
  const { kind, charges } = command;
  if (kind === 'consume' || kind === 'peek') {
    return { nowMs, outcomes: check(charges, states, nowMs, kind === 'consume') };
  }
  charges.forEach((charge, index) => ADJUSTMENTS[kind](states[index], charge, nowMs));
  return { nowMs, outcomes: [] };
}

const ADJUSTMENTS = {
  refund(state: BudgetState, charge: Charge, nowMs: number): void {
    if (nowMs < charge.lapsesAtMs) strategyOf(charge).refund(state, charge, charge.cost, charge.lapsesAtMs);
  },
  reset(state: BudgetState): void {
    Object.assign(state, emptyState());
  },
  block(state: BudgetState, charge: Charge, nowMs: number): void {
    state.blockedUntilMs = Math.max(state.blockedUntilMs, nowMs + charge.blockMs);
  },
};

function check(
  charges: readonly Charge[],
  states: readonly BudgetState[],
  nowMs: number,
  live: boolean,
): Outcome[] {
  // All or nothing. A lone charge is tested once, below.
  const admitted =
    charges.length === 1 ||
    charges.every(
      (charge, i) => charge.shadow || fits(states[i], charge, spentAt(states[i], charge, nowMs), nowMs),
    );

  const outcomes = new Array<Outcome>(charges.length);
  for (let i = 0; i < charges.length; i++) {
    const charge = charges[i];
    const state = states[i];
    const spent = spentAt(state, charge, nowMs);
    if (!fits(state, charge, spent, nowMs)) {
      if (live && charge.blockMs > 0) startBlock(state, charge, nowMs);
      outcomes[i] = refusal(state, charge, spent, nowMs);
    } else if (live && admitted && charge.cost > 0) {
      state.blockedUntilMs = 0;
      const lapsesAtMs = strategyOf(charge).spend(state, charge, charge.cost, nowMs);
      outcomes[i] = admission(state, charge, spent + charge.cost, lapsesAtMs);
    } else {
      outcomes[i] = admission(state, charge, spent, 0);
    }
  }
  return outcomes;
}

function strategyOf({ strategy }: Rule): Strategy {
  return strategy === 'fixedWindow' ? fixedWindow : strategy === 'tokenBucket' ? tokenBucket : slidingWindow;
}

function spentAt(state: BudgetState, rule: Rule, nowMs: number): number {
  return nowMs < state.untilMs ? strategyOf(rule).spentAt(state, rule, nowMs) : 0;
}

function fits(state: BudgetState, { limit, cost }: Charge, spent: number, nowMs: number): boolean {
  return nowMs >= state.blockedUntilMs && limit > 0 && spent + cost <= limit;
}

/** A refusal that follows a block starts no other, or the retry time already given would be false. */
function startBlock(state: BudgetState, charge: Charge, nowMs: number): void {
  if (state.blockedUntilMs === 0 || nowMs >= expiresAtMs(state))
    state.blockedUntilMs = nowMs + charge.blockMs;
}

function risesAt(state: BudgetState, rule: Rule, spent: number): number {
  const counted = Math.min(spent, rule.limit);
  return counted > 0 ? strategyOf(rule).fallsTo(state, rule, counted - 1) : 0;
}

function admission(state: BudgetState, charge: Charge, spent: number, lapsesAtMs: number): Outcome {
  const risesAtMs = risesAt(state, charge, spent);
  return { fits: true, remaining: charge.limit - spent, risesAtMs, retryAtMs: 0, lapsesAtMs };
}

function refusal(state: BudgetState, charge: Charge, spent: number, nowMs: number): Outcome {
  const blockEndsMs = nowMs < state.blockedUntilMs ? state.blockedUntilMs : 0;
  const room = charge.limit - charge.cost;
  const hasToWait = charge.limit > 0 && room >= 0 && spent > room;
  return {
    fits: false,
    remaining: blockEndsMs ? 0 : Math.max(0, charge.limit - spent),
    risesAtMs: blockEndsMs || risesAt(state, charge, spent),
    retryAtMs: Math.max(blockEndsMs, hasToWait ? strategyOf(charge).fallsTo(state, charge, room) : 0),
    lapsesAtMs: 0,
  };
}
