// Helpers for labels, by which the dashboard shows and shares clients. `limiter/clients/labels.ts` makes them.
import { clientDigest } from '../../core/digest.js';
import type { Charge } from '../../core/store.js';
import { clientOfAddress, clientOfKey, isAddress } from '../../limiter/clients/client.js';
import { fingerprintIn, isAddressLabel } from '../../limiter/clients/labels.js';
import type { ClientKind } from './views.js';

type Named = Pick<Charge, 'client' | 'digests'>;

export function kindOf({ client, digests }: Named): ClientKind {
  return isAddress(client) && !digests ? 'address' : 'key';
}

/** Returns the first 10 digits of a client's digest, which identify it in a list and reveal neither key nor address. */
export function shortDigestOf(named: Named): string {
  return clientDigest(named).slice(0, 10);
}

/**
 * Returns the short digest of the client with this label. It is the same whether the label is a key or a fingerprint.
 */
export function shortDigestIn(label: string): string {
  const toClient = isAddressLabel(label) ? clientOfAddress : clientOfKey;
  return fingerprintIn(label) ?? shortDigestOf({ client: toClient(label) });
}

export function isFingerprint(label: string): boolean {
  return label === `key:${fingerprintIn(label)}`;
}
