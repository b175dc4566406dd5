// A client is shown, and shared between processes, by its label. See `limiter/clients/labels.ts`.
import { clientDigest } from '../../core/digest.js';
import type { Charge } from '../../core/store.js';
import { clientOfAddress, clientOfKey, isAddress } from '../../limiter/clients/client.js';
import { fingerprintIn, isAddressLabel } from '../../limiter/clients/labels.js';
import type { ClientKind } from './views.js';

type Named = Pick<Charge, 'client' | 'digests'>;

export function kindOf({ client, digests }: Named): ClientKind {
  return isAddress(client) && !digests ? 'address' : 'key';
}

/** Tells a client from the few others in a list, and shows neither its key nor its address. */
export function shortDigestOf(named: Named): string {
  return clientDigest(named).slice(0, 10);
}

/** The same for every label of one client: one policy may show its key, and another its fingerprint. */
export function shortDigestIn(label: string): string {
  const toClient = isAddressLabel(label) ? clientOfAddress : clientOfKey;
  return fingerprintIn(label) ?? shortDigestOf({ client: toClient(label) });
}

export function isFingerprint(label: string): boolean {
  return label === `key:${fingerprintIn(label)}`;
}
