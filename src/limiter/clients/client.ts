import { digest } from '../../core/digest.js';

// A client is identified by one short string: its key as it is, `@` and its address, or `@#` and the
// digest of a key that is long or starts with `@`. This spelling is part of the stored format.
const MARK = '@';
const DIGEST_MARK = '@#';
const MAX_PLAIN_KEY_LENGTH = 64;

export function isKey(value: unknown): value is string | number {
  return typeof value === 'string' || Number.isFinite(value);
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
