import { isUint8Array } from 'node:util/types';
import { digest } from '../../core/digest.js';

// A client is identified by one short string: its key as it is, `@` and its address, or `@#` and the
// digest of a key that is long or starts with `@`. This spelling is part of the stored format.
const MARK = '@';
const DIGEST_MARK = '@#';
const MAX_PLAIN_KEY_LENGTH = 64;

/**
 * Matches text that can be an id: it has no spaces, braces or U+FFFD. That rules out `[object Object]`, a date,
 * a printed document, and bytes that are not valid text.
 */
const ID_TEXT = /^[^\s{}\ufffd]+$/;

/**
 * Converts a value to a client key, or returns undefined if it cannot be one. 7, 7n and '7' identify the same
 * client.
 */
export function keyOf(value: unknown): string | number | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : undefined;
  if (typeof value === 'bigint') return String(value);
  return typeof value === 'object' && value !== null ? textOfId(value) : undefined;
}

/**
 * Returns the text of an id object such as an `ObjectId`, a `Decimal` or a `Buffer`, or undefined for other
 * objects. Except for bytes, the object needs `toHexString` or a custom `toString`. Parsed JSON has neither, so
 * a client cannot get new keys by sending objects or arrays.
 */
function textOfId(id: { toHexString?: unknown; toString?: unknown }): string | undefined {
  if (Array.isArray(id)) return undefined;
  if (isUint8Array(id)) return Buffer.from(id).toString('hex') || undefined;
  const toText = typeof id.toHexString === 'function' ? id.toHexString : id.toString;
  if (typeof toText !== 'function' || toText === Object.prototype.toString) return undefined;
  // Reject an object whose prototype is an array, as `__proto__` in a body can cause. It inherits the array's
  // `toString`.
  if (Array.isArray(Object.getPrototypeOf(id))) return undefined;
  const text: unknown = toText.call(id);
  return typeof text === 'string' && ID_TEXT.test(text) ? text : undefined;
}

export function clientOfKey(key: string | number): string {
  const text = typeof key === 'string' ? key : String(key);
  return text.length > MAX_PLAIN_KEY_LENGTH || text[0] === MARK ? DIGEST_MARK + digest(text) : text;
}

export function clientOfAddress(address: string): string {
  return MARK + address;
}

export function isAddress(client: string): boolean {
  return client[0] === MARK && !isDigest(client);
}

export function isDigest(client: string): boolean {
  return client.startsWith(DIGEST_MARK);
}

/** Returns a text for the client that is safe to show: its address, or `key:` and a short hash of its key. */
export function labelOf(client: string): string {
  return isAddress(client) ? client.slice(MARK.length) : `key:${digest(client).slice(0, 10)}`;
}
