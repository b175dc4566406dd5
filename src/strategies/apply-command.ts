import { type BudgetState, emptyState } from '../core/state.js';
import type { Charge, CommandKind, Outcome, StoreCommand, StoreResult } from '../core/store.js';
import type { RateLimitStrategy, Rule } from '../core/strategy.js';
import { block, blockOnRefusal, forgetOldBlock, resetAfterBlock, unblock } from './blocks.js';
import { concurrency, renewLease } from './concurrency.js';
import { fixedWindow } from './fixed-window.js';
import { followSchedule } from './periods.js';
import { slidingWindow } from './sliding-window.js';
import type { Strategy } from './strategy.js';
import { tokenBucket } from './token-bucket.js';

/**
 * Applies a command to the states of its budgets, which it mutates. `states` is in the order of the command's
 * charges. A store loads the states under a lock, calls this, and saves those that changed.
 */
export function applyCommand(
  command: StoreCommand,
  states: readonly BudgetState[],
  nowMs: number,
): StoreResult {
  return { nowMs, outcomes: HANDLERS[command.kind](command.charges, states, nowMs) };
}

type Handler = (charges: readonly Charge[], states: readonly BudgetState[], nowMs: number) => Outcome[];

export const STRATEGIES: Readonly<Record<RateLimitStrategy, Strategy>> = {
  fixedWindow,
  slidingWindow,
  tokenBucket,
  concurrency,
};

const HANDLERS: Readonly<Record<CommandKind, Handler>> = {
  consume: (charges, states, nowMs) =>
    refuseIfOutsidePeriods(charges, nowMs) ?? check(charges, states, nowMs, true),
  peek: (charges, states, nowMs) =>
    refuseIfOutsidePeriods(charges, nowMs) ?? check(charges, states, nowMs, false),
  spend: (charges, states, nowMs) =>
    refuseIfOutsidePeriods(charges, nowMs) ?? charges.map((charge, i) => spend(states[i], charge, nowMs)),
  renew: (charges, states, nowMs) => charges.map((charge, i) => renew(states[i], charge, nowMs)),
  refund: adjusting((state, charge, nowMs) => STRATEGIES[charge.strategy].refund(state, charge, nowMs)),
  reset: adjusting(reset),
  block: adjusting(block),
  unblock: adjusting(unblock),
};

/** Makes the handler for a command that calls `adjust` on each budget separately, and returns no outcomes. */
function adjusting(adjust: (state: BudgetState, charge: Charge, nowMs: number) => void): Handler {
  return (charges, states, nowMs) => {
    charges.forEach((charge, i) => adjust(states[i], charge, nowMs));
    return [];
  };
}

const NO_ANSWER: Outcome = { fits: false, remaining: 0, risesAtMs: 0, retryAtMs: 0, lapsesAtMs: 0, used: 0 };

/**
 * Returns an empty refusal for every charge if `nowMs` is outside the calendar periods that any charge brought,
 * and otherwise undefined. The limiter then sends the command again, with periods around the store's time.
 */
function refuseIfOutsidePeriods(charges: readonly Charge[], nowMs: number): Outcome[] | undefined {
  for (let i = 0; i < charges.length; i++) {
    const { periodsMs } = charges[i];
    if (periodsMs && (nowMs < periodsMs[0] || nowMs >= periodsMs[periodsMs.length - 1]))
      return new Array<Outcome>(charges.length).fill(NO_ANSWER);
  }
  return undefined;
}

function check(
  charges: readonly Charge[],
  states: readonly BudgetState[],
  nowMs: number,
  isConsume: boolean,
): Outcome[] {
  if (charges.length === 1) return [checkOne(states[0], charges[0], nowMs, isConsume, isConsume)];
  return checkAll(charges, states, nowMs, isConsume);
}

/** Checks several charges together. Their costs are spent only if every charge that is not a shadow one fits. */
function checkAll(
  charges: readonly Charge[],
  states: readonly BudgetState[],
  nowMs: number,
  isConsume: boolean,
): Outcome[] {
  charges.forEach((charge, i) => {
    if (isConsume && charge.periodsMs) followSchedule(states[i], charge, nowMs);
    resetAfterBlock(states[i], charge, nowMs);
  });
  const spends = isConsume && allFit(charges, states, nowMs);
  return charges.map((charge, i) => checkOne(states[i], charge, nowMs, isConsume, spends));
}

/**
 * Checks one charge against its budget. If it fits and `spends` is true, its cost is spent. If it does not fit
 * and `isConsume` is true, the refusal may start a block. A peek passes false for both. If the charge has
 * `periodsMs`, they must contain `nowMs`.
 */
export function checkOne(
  state: BudgetState,
  charge: Charge,
  nowMs: number,
  isConsume: boolean,
  spends: boolean,
): Outcome {
  const strategy = STRATEGIES[charge.strategy];
  if (charge.periodsMs) state = onSchedule(state, charge, nowMs, isConsume);
  resetAfterBlock(state, charge, nowMs);
  const used = usedAt(strategy, state, charge, nowMs);
  if (!fits(state, charge, used, nowMs)) {
    if (isConsume) blockOnRefusal(state, charge, nowMs);
    return refusal(strategy, state, charge, used, nowMs);
  }
  const cost = spends ? cappedCost(charge, used) : 0;
  if (cost > 0) state.blockedUntilMs = 0;
  const lapsesAtMs = cost > 0 ? strategy.spend(state, charge, cost, nowMs) : 0;
  return outcome(strategy, state, charge, used + cost, nowMs, true, 0, lapsesAtMs);
}

/**
 * Returns the state with `untilMs` moved to match the charge's calendar periods. For a peek it returns a
 * changed copy, because a peek must not change the stored state.
 */
function onSchedule(stored: BudgetState, charge: Charge, nowMs: number, isConsume: boolean): BudgetState {
  const state = isConsume ? stored : { ...stored };
  followSchedule(state, charge, nowMs);
  return state;
}

/** Records a cost whether or not it fits. */
export function spend(state: BudgetState, charge: Charge, nowMs: number): Outcome {
  const strategy = STRATEGIES[charge.strategy];
  if (charge.periodsMs) followSchedule(state, charge, nowMs);
  const lapsesByMs = charge.lapsesAtMs || undefined;
  resetAfterBlock(state, charge, nowMs);
  const cost = cappedCost(charge, usedAt(strategy, state, charge, nowMs));
  let lapsesAtMs = 0;
  if (cost > 0 && nowMs < (lapsesByMs ?? Infinity)) {
    forgetOldBlock(state, nowMs);
    lapsesAtMs = strategy.spend(state, charge, cost, nowMs, lapsesByMs);
  }
  return outcome(strategy, state, charge, usedAt(strategy, state, charge, nowMs), nowMs, true, 0, lapsesAtMs);
}

function renew(state: BudgetState, charge: Charge, nowMs: number): Outcome {
  const lapsesAtMs = renewLease(state, charge, nowMs);
  const used = usedAt(concurrency, state, charge, nowMs);
  return outcome(concurrency, state, charge, used, nowMs, lapsesAtMs > 0, 0, lapsesAtMs);
}

function reset(state: BudgetState): void {
  Object.assign(state, emptyState());
  state.leases &&= undefined;
  state.strikes &&= undefined;
}

function usedAt(strategy: Strategy, state: BudgetState, rule: Rule, nowMs: number): number {
  return nowMs < state.untilMs ? strategy.spentAt(state, rule, nowMs) : 0;
}

/** Returns the cost, lowered if necessary so that `used` plus the cost is still a safe integer. */
function cappedCost({ cost }: Charge, used: number): number {
  return Math.min(cost, Number.MAX_SAFE_INTEGER - used);
}

function fits(state: BudgetState, { limit, cost }: Charge, used: number, nowMs: number): boolean {
  return nowMs >= state.blockedUntilMs && limit > 0 && used + cost <= limit;
}

function allFit(charges: readonly Charge[], states: readonly BudgetState[], nowMs: number): boolean {
  return charges.every(
    (charge, i) =>
      charge.shadow ||
      fits(states[i], charge, usedAt(STRATEGIES[charge.strategy], states[i], charge, nowMs), nowMs),
  );
}

function refusal(
  strategy: Strategy,
  state: BudgetState,
  charge: Charge,
  used: number,
  nowMs: number,
): Outcome {
  const room = charge.limit - charge.cost;
  const willReset = charge.resetsAfterBlock && nowMs < state.blockedUntilMs;
  const hasToWait = charge.limit > 0 && room >= 0 && used > room && !willReset;
  const retryAtMs = Math.max(
    nowMs < state.blockedUntilMs ? state.blockedUntilMs : 0,
    hasToWait ? strategy.fallsTo(state, charge, room) : 0,
    strategy.minRetryMs > 0 ? nowMs + strategy.minRetryMs : 0,
  );
  return outcome(strategy, state, charge, used, nowMs, false, retryAtMs, 0);
}

/** Builds an `Outcome` from the given fields, and works out `remaining` and `risesAtMs` from the state. */
function outcome(
  strategy: Strategy,
  state: BudgetState,
  rule: Rule,
  used: number,
  nowMs: number,
  fits: boolean,
  retryAtMs: number,
  lapsesAtMs: number,
): Outcome {
  const isBlocked = nowMs < state.blockedUntilMs;
  const counted = Math.min(used, rule.limit);
  const remaining = isBlocked ? 0 : rule.limit - counted;
  const risesAtMs = isBlocked
    ? state.blockedUntilMs
    : counted > 0
      ? strategy.fallsTo(state, rule, counted - 1)
      : 0;
  return { fits, remaining, risesAtMs, retryAtMs, lapsesAtMs, used };
}
