/** V8 copies a shorter substring anyway. */
const MIN_SLICE_LENGTH = 13;

/**
 * The same text, safe to keep for long. A string cut from a header or body, as by `trim()`, would keep all
 * of that alive.
 */
export function ownCopy(text: string): string {
  return text.length < MIN_SLICE_LENGTH ? text : (JSON.parse(JSON.stringify(text)) as string);
}
