// A label is the text by which logs, events, overrides and the dashboard show a client. No two clients share one.
import { ownCopy } from '../../core/own-copy.js';
import { addressIn, UNKNOWN_ADDRESS } from './address.js';
import { isAddress, isDigest, labelOf } from './client.js';

const MAX_SHOWN_LENGTH = 80;
/** Line breaks, control codes, marks that reorder text, and half of a character that was cut in two. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const ENDS_IN_FINGERPRINT = /^key:([0-9a-f]{10})$|\(key:([0-9a-f]{10})\)$/;

/** A client under one policy. Every charge is one. */
export interface PolicyClient {
  readonly policy: { readonly showKeys: boolean };
  readonly client: string;
  /** The key itself. It is needed only for a key of which `client` is a digest. */
  readonly key?: string | number;
}

/**
 * The client's address, or its key's fingerprint, or the key itself if the policy has `showKeys`. A key that
 * cannot be shown to the letter, or that would pass for an address or a fingerprint, is followed by its
 * fingerprint in brackets.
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

/** The start of the client's digest, if the label is a fingerprint or ends in one. */
export function fingerprintIn(label: string): string | undefined {
  const [, alone, inBrackets] = ENDS_IN_FINGERPRINT.exec(label) ?? [];
  return alone ?? inBrackets;
}
