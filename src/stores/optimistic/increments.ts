import type { RateLimitStrategy } from '../../core/strategy.js';
import { middleOfPeriod, periodEndMs } from '../../strategies/periods.js';
import type { Codec, Increment } from './backend.js';
import type { TentativeResult } from './decide.js';

/** Whether spending under each strategy only adds to a count, which the database can do by itself. */
const IS_PLAIN_COUNT: Readonly<Record<RateLimitStrategy, boolean>> = {
  fixedWindow: true,
  slidingWindow: false,
  tokenBucket: false,
  concurrency: false,
};

/** Converts the tentative results into increments, or returns undefined if any of them is not a plain increment. */
export function asIncrements<Stored>(
  tentatives: readonly TentativeResult<Stored>[],
): Increment<Stored>[] | undefined {
  const increments = [];
  for (const tentative of tentatives) {
    const increment = asIncrement(tentative);
    if (!increment) return undefined;
    increments.push(increment);
  }
  return increments;
}

/** Converts a tentative result into an increment, if it only admits `consume` commands on one fixed window. */
function asIncrement<Stored>({
  jobs,
  answers,
  guesses,
}: TentativeResult<Stored>): Increment<Stored> | undefined {
  const { key, assumed, next } = guesses[0];
  if (guesses.length > 1 || next === undefined) return undefined;
  const increment = {
    key,
    assumed,
    next,
    cost: 0,
    limit: Infinity,
    spent: 0,
    untilMs: 0,
    replacesUpToMs: Infinity,
  };
  for (let index = 0; index < jobs.length; index++) {
    const { command } = jobs[index];
    const { strategy, cost, limit, periodsMs } = command.charges[0];
    const answer = answers[index];
    if (command.kind !== 'consume' || !IS_PLAIN_COUNT[strategy] || !('outcomes' in answer)) return undefined;
    // Every check must have spent in the same window. `lapsesAtMs` is 0 for one that spent nothing.
    const { lapsesAtMs, used } = answer.outcomes[0];
    if (lapsesAtMs === 0 || lapsesAtMs !== (increment.untilMs ||= lapsesAtMs)) return undefined;
    if (periodsMs) {
      // Give up if the stored end is not the period's end, as after a change of anchor. Only the strategy can handle
      // that.
      const endMs = periodEndMs(periodsMs, answer.nowMs);
      if (endMs !== lapsesAtMs) return undefined;
      increment.replacesUpToMs = Math.min(increment.replacesUpToMs, middleOfPeriod(periodsMs, endMs));
    }
    increment.cost += cost;
    increment.spent = used!;
    increment.limit = Math.min(increment.limit, limit);
  }
  return increment.cost <= increment.limit ? increment : undefined;
}

/** Reconstructs the stored value that a budget had before an increment brought its count to `spent`. */
export function storedBefore<Stored>(
  { key, cost, next }: Increment<Stored>,
  spent: number,
  codec: Codec<Stored>,
): Stored | undefined {
  return codec.encode(key, { ...codec.decode(next, 0), spent: spent - cost }, undefined);
}
