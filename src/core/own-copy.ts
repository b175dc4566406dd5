/** V8 copies a shorter substring anyway. */
const MIN_SLICE_LENGTH = 13;
/** Two tables often copy the same client one after the other, and then share one string. */
let lastCopy = '';

/**
 * The same text, safe to keep for long. A string cut from a header or body, as by `trim()`, would keep all
 * of that alive.
 */
export function ownCopy(text: string): string {
  if (text.length < MIN_SLICE_LENGTH) return text;
  return text === lastCopy ? lastCopy : (lastCopy = JSON.parse(JSON.stringify(text)) as string);
}
