import type { BudgetState } from '../core/state.js';
import type { Rule } from '../core/strategy.js';
import type { Strategy } from './strategy.js';

// The log holds running totals rather than costs, so every question is one binary search.
const LAPSES_AT = 0;
const SPENT_BEFORE = 1;
const ENTRY = 2;

/** The offset of the first entry whose `field` is at least `value`, or the log's length. */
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

/** Counts from the oldest entry again, before the running total outgrows what a double holds exactly. */
function rebase(state: BudgetState, log: number[]): void {
  const base = log[SPENT_BEFORE] ?? state.spent;
  for (let entry = 0; entry < log.length; entry += ENTRY) log[entry + SPENT_BEFORE] -= base;
  state.spent -= base;
}

/** Adds a cost among the older entries, and raises the running totals of those after it. */
function insert(state: BudgetState, log: number[], cost: number, lapsesAtMs: number): void {
  const entry = seek(log, LAPSES_AT, lapsesAtMs);
  if (log[entry + LAPSES_AT] !== lapsesAtMs)
    log.splice(entry, 0, lapsesAtMs, log[entry + SPENT_BEFORE] ?? state.spent);
  for (let later = entry + ENTRY; later < log.length; later += ENTRY) log[later + SPENT_BEFORE] += cost;
  state.spent += cost;
}

/** The earliest that the last charge can have been made. What had lapsed by then stays lapsed. */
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
    // A running total that is about to outgrow a double is rebased below, which only a last entry does.
    if (rule.keepsItsTime && isOlder && state.spent + cost <= Number.MAX_SAFE_INTEGER) {
      insert(state, (state.log ??= []), cost, roundedMs);
      return roundedMs;
    }
    const { log } = state;
    if (!log) {
      state.spent = 0;
      state.log = [lapsesAtMs, 0];
    } else {
      // Lapsed entries wait until they are an eighth of the log, so that moving the rest costs O(1) a
      // charge. They may wait only where `untilMs` dates this charge, and so keeps them from counting again.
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
