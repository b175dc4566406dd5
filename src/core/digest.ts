import { hash } from 'node:crypto';
import type { Charge } from './store.js';

/** 128 bits of SHA-256 in lower-case hex. Hashing JSON keeps strings apart that UTF-8 would merge. */
export function digest(...parts: string[]): string {
  return hash('sha256', JSON.stringify(parts)).slice(0, 32);
}

/** A key of 32 hex digits for a charge's budget, which does not reveal the client. */
export function budgetDigest(charge: Pick<Charge, 'scope' | 'client' | 'digests'>): string {
  return charge.digests?.budget ?? digest(charge.scope, charge.client);
}

/** The same for all the budgets of one client. */
export function clientDigest(charge: Pick<Charge, 'client' | 'digests'>): string {
  return charge.digests?.client ?? digest(charge.client);
}
