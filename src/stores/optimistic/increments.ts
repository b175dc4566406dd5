import { emptyState } from '../../core/state.js';
import type { Codec, Increment } from './backend.js';
import type { Proposal } from './decide.js';

/** A proposal as an increment, if all that it does is admit checks of one fixed window. */
export function asIncrement<Stored>({
  jobs,
  answers,
  guesses,
}: Proposal<Stored>): Increment<Stored> | undefined {
  const [{ key, assumed, next }] = guesses;
  if (guesses.length > 1 || next === undefined) return undefined;
  const increment = { key, assumed, next, cost: 0, limit: Infinity, spent: 0, untilMs: 0 };
  for (const [index, { command }] of jobs.entries()) {
    const [{ strategy, cost, limit }] = command.charges;
    const answer = answers[index];
    if (command.kind !== 'consume' || strategy !== 'fixedWindow' || !('outcomes' in answer)) return undefined;
    // It is 0 for a check that spent nothing.
    const [{ lapsesAtMs, used }] = answer.outcomes;
    if (lapsesAtMs === 0 || lapsesAtMs !== (increment.untilMs ||= lapsesAtMs)) return undefined;
    increment.cost += cost;
    increment.spent = used!;
    increment.limit = Math.min(increment.limit, limit);
  }
  return increment.cost <= increment.limit ? increment : undefined;
}

/** What a budget held before an increment that brought its count to `spent`. */
export function storedBefore<Stored>(
  { key, cost, untilMs }: Increment<Stored>,
  spent: number,
  codec: Codec<Stored>,
): Map<string, Stored> {
  return new Map([[key, codec.encode(key, { ...emptyState(), spent: spent - cost, untilMs }, undefined)!]]);
}
