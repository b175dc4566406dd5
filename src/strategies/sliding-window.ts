import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';
import type { Strategy } from './strategy.js';

// A log entry is two numbers: when it lapses, and the total spent before it. With running totals instead of
// costs, one binary search finds how much still counts, or when enough will have lapsed.
const LAPSES_AT = 0;
const SPENT_BEFORE = 1;
const ENTRY = 2;

/**
 * Returns the offset of the first entry whose `field` is at least `value`, or the log's length if there is
 * none.
 */
function seek(log: readonly number[], field: number, value: number): number {
  let low = 0;
  let high = log.length / ENTRY;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (log[middle * ENTRY + field] < value) low = middle + 1;
    else high = middle;
  }
  return low * ENTRY;
}

/** Drops the entries that have lapsed. */
function prune(log: number[], nowMs: number): void {
  log.splice(0, seek(log, LAPSES_AT, nowMs + 1));
}

/** Subtracts the oldest entry's running total from all totals, so that they stay within the safe integers. */
function rebase(state: BudgetState, log: number[]): void {
  const base = log[SPENT_BEFORE] ?? state.spent;
  for (let entry = 0; entry < log.length; entry += ENTRY) log[entry + SPENT_BEFORE] -= base;
  state.spent -= base;
}

/**
 * Inserts a cost that lapses before the newest entry does, and adds it to the running totals of all later
 * entries.
 */
function insert(state: BudgetState, log: number[], cost: number, lapsesAtMs: number): void {
  const entry = seek(log, LAPSES_AT, lapsesAtMs);
  if (log[entry + LAPSES_AT] !== lapsesAtMs)
    log.splice(entry, 0, lapsesAtMs, log[entry + SPENT_BEFORE] ?? state.spent);
  for (let later = entry + ENTRY; later < log.length; later += ENTRY) log[later + SPENT_BEFORE] += cost;
  state.spent += cost;
}

/**
 * Works out from `untilMs` the earliest time at which the last charge can have been made. Callers treat entries
 * that had lapsed by then as lapsed, even if the clock has since stepped back.
 */
function lastChargeMs(untilMs: number, { windowMs, resolutionMs = 1 }: Rule): number {
  return untilMs - windowMs - (resolutionMs - 1);
}

/**
 * Counts what was admitted in `(now - window, now]`, with one log entry for each millisecond of traffic,
 * or for each `resolutionMs`.
 */
export const slidingWindow: Strategy = {
  minRetryMs: 0,

  spentAt({ log = [], spent, untilMs }, rule, nowMs) {
    const oldest = seek(log, LAPSES_AT, Math.max(nowMs, lastChargeMs(untilMs, rule)) + 1);
    return oldest < log.length ? spent - log[oldest + SPENT_BEFORE] : 0;
  },

  fallsTo({ log = [], spent }, _rule, units) {
    const firstKept = seek(log, SPENT_BEFORE, spent - units);
    return log[firstKept - ENTRY + LAPSES_AT];
  },

  spend(state, rule, cost, nowMs, lapsesByMs = Infinity) {
    const { windowMs, resolutionMs } = rule;
    const exactMs = Math.min(nowMs + windowMs, lapsesByMs);
    const roundedMs = resolutionMs ? Math.ceil(exactMs / resolutionMs) * resolutionMs : exactMs;
    const lapsesAtMs = Math.max(roundedMs, state.untilMs);
    const isOlder = roundedMs < state.untilMs && roundedMs > lastChargeMs(state.untilMs, rule);
    // Insert a cost from an outage among the older entries, at its own time. If that would overflow the running
    // total, append it instead, because only the code below calls `rebase`.
    if (rule.keepsItsTime && isOlder && state.spent + cost <= Number.MAX_SAFE_INTEGER) {
      insert(state, (state.log ??= []), cost, roundedMs);
      return roundedMs;
    }
    const { log } = state;
    if (!log) {
      state.spent = 0;
      state.log = [lapsesAtMs, 0];
    } else {
      // Remove lapsed entries only once they are an eighth of the log, so that shifting the rest costs O(1) for
      // each charge. That delay is safe only if `untilMs` will be a whole window from now, since `spentAt`
      // relies on that to ignore them when the clock steps back. Otherwise remove them at once.
      const mayWait = !resolutionMs && lapsesAtMs - windowMs >= nowMs;
      if (log[(mayWait ? (log.length >>> 4) * ENTRY : 0) + LAPSES_AT] <= nowMs) prune(log, nowMs);
      if (state.spent + cost > Number.MAX_SAFE_INTEGER) {
        prune(log, Math.max(nowMs, lastChargeMs(state.untilMs, rule)));
        rebase(state, log);
      }
      if (log.at(LAPSES_AT - ENTRY) !== lapsesAtMs) log.push(lapsesAtMs, state.spent);
    }
    state.spent += cost;
    state.untilMs = lapsesAtMs;
    return lapsesAtMs;
  },

  refund(state, { cost, lapsesAtMs }, nowMs) {
    const { log = [] } = state;
    const entry = seek(log, LAPSES_AT, lapsesAtMs);
    if (nowMs >= lapsesAtMs || log[entry + LAPSES_AT] !== lapsesAtMs) return;
    const held = (log[entry + ENTRY + SPENT_BEFORE] ?? state.spent) - log[entry + SPENT_BEFORE];
    const returned = Math.min(cost, held);
    for (let later = entry + ENTRY; later < log.length; later += ENTRY) log[later + SPENT_BEFORE] -= returned;
    state.spent -= returned;
    if (returned === held) log.splice(entry, ENTRY);
  },
};
