import type { Strategy } from '../core/strategy.js';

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

/** Counts what was admitted in `(now - window, now]`, with one log entry per millisecond of traffic. */
export const slidingWindow: Strategy = {
  spentAt({ log = [], spent, untilMs }, { windowMs }, nowMs) {
    const oldest = seek(log, LAPSES_AT, Math.max(nowMs, untilMs - windowMs) + 1);
    return oldest < log.length ? spent - log[oldest + SPENT_BEFORE] : 0;
  },

  fallsTo({ log = [], spent }, _rule, units) {
    const firstKept = seek(log, SPENT_BEFORE, spent - units);
    return log[firstKept - ENTRY + LAPSES_AT];
  },

  spend(state, { windowMs }, cost, nowMs) {
    const lapsesAtMs = Math.max(nowMs + windowMs, state.untilMs);
    const { log } = state;
    if (!log) {
      state.log = [lapsesAtMs, state.spent];
    } else {
      // Lapsed entries go once they are an eighth of the log, so that moving the rest costs O(1) a charge.
      const eighth = (log.length >>> 4) * ENTRY;
      if (log[eighth + LAPSES_AT] <= nowMs) log.splice(0, seek(log, LAPSES_AT, nowMs + 1));
      if (log.at(LAPSES_AT - ENTRY) !== lapsesAtMs) log.push(lapsesAtMs, state.spent);
    }
    state.spent += cost;
    state.untilMs = lapsesAtMs;
    return lapsesAtMs;
  },

  refund(state, _rule, cost, lapsesAtMs) {
    const { log = [] } = state;
    const entry = seek(log, LAPSES_AT, lapsesAtMs);
    if (log[entry + LAPSES_AT] !== lapsesAtMs) return;
    const held = (log[entry + ENTRY + SPENT_BEFORE] ?? state.spent) - log[entry + SPENT_BEFORE];
    const returned = Math.min(cost, held);
    for (let later = entry + ENTRY; later < log.length; later += ENTRY) log[later + SPENT_BEFORE] -= returned;
    state.spent -= returned;
    if (returned === held) log.splice(entry, ENTRY);
  },
};
