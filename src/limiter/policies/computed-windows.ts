import { type Limit, limitWithWindow } from '../../core/policy.js';
import { assertWindowSuits } from './inheritance.js';

/**
 * The most window lengths to cache for one limit, since a function can return any number. One more empties the
 * cache.
 */
const MAX_LENGTHS = 1000;

const byLength = new WeakMap<Limit, Map<number, Limit>>();

/**
 * Returns the limit to use when a `windowSeconds` function has returned `seconds`: a validated, cached copy
 * with that constant window. Charges are made from the copy, so later code never sees a computed window.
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
