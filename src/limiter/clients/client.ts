import { isUint8Array } from 'node:util/types';
import { digest } from '../../core/digest.js';

// A client is identified by one short string: its key as it is, `@` and its address, or `@#` and the
// digest of a key that is long or starts with `@`. This spelling is part of the stored format.
const MARK = '@';
const DIGEST_MARK = '@#';
const MAX_PLAIN_KEY_LENGTH = 64;

/** An id is one word. That leaves out `[object Object]`, a date, a printed document and bytes that are no text. */
const ID_TEXT = /^[^\s{}\ufffd]+$/;

/** The key that a value stands for, or undefined if it names no client. 7, 7n and '7' are the same client. */
export function keyOf(value: unknown): string | number | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : undefined;
  if (typeof value === 'bigint') return String(value);
  return typeof value === 'object' && value !== null ? textOfId(value) : undefined;
}

/**
 * The text of an id such as an `ObjectId`, a `Decimal` or a `Buffer`. Apart from bytes, it needs a method of its
 * own that gives the text. JSON can hold no function, so no client can vary its key by sending an object or a list.
 */
function textOfId(id: { toHexString?: unknown; toString?: unknown }): string | undefined {
  if (Array.isArray(id)) return undefined;
  if (isUint8Array(id)) return Buffer.from(id).toString('hex') || undefined;
  const toText = typeof id.toHexString === 'function' ? id.toHexString : id.toString;
  if (typeof toText !== 'function' || toText === Object.prototype.toString) return undefined;
  // An object whose prototype was set to a parsed list has the list's `toString`.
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

/** A client as it may be shown: an address as it is, any other key as a fingerprint. */
export function labelOf(client: string): string {
  return isAddress(client) ? client.slice(MARK.length) : `key:${digest(client).slice(0, 10)}`;
}
