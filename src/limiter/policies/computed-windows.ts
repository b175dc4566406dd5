import { type Limit, limitWithWindow } from '../../core/policy.js';
import { assertWindowSuits } from './inheritance.js';

/** A function may return any number of lengths. Past this many for one limit, they are worked out afresh. */
const MAX_LENGTHS = 1000;

const byLength = new WeakMap<Limit, Map<number, Limit>>();

/**
 * The limit that a computed `windowSeconds` stands for when its function returns `seconds`. Charges are made
 * under that one, so whatever handles them sees a constant window.
 */
export function withWindow(limit: Limit, seconds: number, location: string): Limit {
  const known = byLength.get(limit) ?? new Map<number, Limit>();
  let found = known.get(seconds);
  if (found) return found;
  found = limitWithWindow(limit, seconds);
  assertWindowSuits(found, location);
  if (known.size >= MAX_LENGTHS) known.clear();
  byLength.set(limit, known.set(seconds, found));
  return found;
}
