/** V8 makes a substring of this length or more as a view of its parent. A shorter one is already a copy. */
const MIN_SLICE_LENGTH = 13;
/** The last result of `ownCopy`. Two tables often copy the same client in turn, and can then share one string. */
let lastCopy = '';

/**
 * Returns a copy of `text` that refers to no other string. In V8, a substring of a header or body keeps the
 * whole header or body in memory, so call this before storing one for long.
 */
export function ownCopy(text: string): string {
  if (text.length < MIN_SLICE_LENGTH) return text;
  return text === lastCopy ? lastCopy : (lastCopy = JSON.parse(JSON.stringify(text)) as string);
}
