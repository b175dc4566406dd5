import { hash } from 'node:crypto';
import type { Charge } from './store.js';

/**
 * Returns the first 128 bits of the parts' SHA-256, in lower-case hex. The parts are hashed as JSON, because
 * plain UTF-8 would give the same bytes for different lone surrogates.
 */
export function digest(...parts: string[]): string {
  return hash('sha256', JSON.stringify(parts)).slice(0, 32);
}

/** A key of 32 hex digits for a charge's budget, which does not reveal the client. */
export function budgetDigest(charge: Pick<Charge, 'scope' | 'client' | 'digests'>): string {
  return charge.digests?.budget ?? digest(charge.scope, charge.client);
}

/** Returns 32 hex digits that identify a charge's client, under any limit, without revealing its key. */
export function clientDigest(charge: Pick<Charge, 'client' | 'digests'>): string {
  return charge.digests?.client ?? digest(charge.client);
}
