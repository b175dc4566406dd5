// A label is the text by which logs, events, overrides and the dashboard show a client. No two clients share one.
import { ownCopy } from '../../core/own-copy.js';
import { addressIn, UNKNOWN_ADDRESS } from './address.js';
import { isAddress, isDigest, labelOf } from './client.js';

const MAX_SHOWN_LENGTH = 80;
/** Line breaks, control codes, marks that reorder text, and half of a character that was cut in two. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const ENDS_IN_FINGERPRINT = /^key:([0-9a-f]{10})$|\(key:([0-9a-f]{10})\)$/;

/** The fields that `labelUnder` needs to describe a client. Every `LimitCharge` has them. */
export interface PolicyClient {
  readonly policy: { readonly showKeys: boolean };
  readonly client: string;
  /**
   * The client's original key. It is needed only if `client` holds a digest of the key, as it does for a long
   * one.
   */
  readonly key?: string | number;
}

/**
 * Returns the label to show for a client: its address, its key's fingerprint, or with `showKeys` the key
 * itself. If a shown key had to be shortened or cleaned, or looks like an address or a fingerprint, its
 * fingerprint follows in brackets, so that no two clients have the same label.
 */
export function labelUnder({ policy, client, key }: PolicyClient): string {
  if (!policy.showKeys || isAddress(client)) return labelOf(client);
  const text = isDigest(client) ? String(key ?? '') : client;
  if (text === '') return labelOf(client);
  const shown = ownCopy(text.slice(0, MAX_SHOWN_LENGTH)).replace(UNPRINTABLE, '\ufffd');
  if (shown === text && text === text.trim() && !isAddressLabel(text) && !fingerprintIn(text)) return shown;
  return `${shown}${text.length > MAX_SHOWN_LENGTH ? '…' : ''} (${labelOf(client)})`;
}

export function isAddressLabel(label: string): boolean {
  return label === UNKNOWN_ADDRESS || addressIn(label.replace(/\/\d+$/, '')) !== undefined;
}

/**
 * Returns the ten hex digits of the fingerprint that a label consists of or ends in, or undefined if it has
 * none.
 */
export function fingerprintIn(label: string): string | undefined {
  const [, alone, inBrackets] = ENDS_IN_FINGERPRINT.exec(label) ?? [];
  return alone ?? inBrackets;
}
