// A key is never stored, so a process shares the digests under which the store has that key's budgets.
import { budgetDigest, clientDigest } from '../../../core/digest.js';
import type { Charge } from '../../../core/store.js';
import { labelOf } from '../../../limiter/clients/client.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import type { Limiter } from '../../../limiter/limiter.js';
import { DASHBOARD_POLICY } from '../../dashboard-policy.js';
import type { KeyDigests, ManualLimit } from './figures.js';

export function keyDigestsOf(client: string, scopes: readonly string[]): KeyDigests {
  const byScope = Object.fromEntries(scopes.map((scope) => [scope, budgetDigest({ scope, client })]));
  return { label: labelOf(client), client: clientDigest({ client }), byScope };
}

/** The scopes of the limits that count keys. */
export function keyedScopes({ policies }: Limiter, manualLimits: readonly ManualLimit[]): string[] {
  const declared = policies.declared.filter((limit) => !isByIp(limit) && limit.name !== DASHBOARD_POLICY);
  const manual = manualLimits.filter(({ kinds }) => kinds.includes('key'));
  return [...new Set([...declared, ...manual].map(({ scope }) => scope))];
}

/** Tells a client from the few others in a list, without showing its address. */
export function shortDigestOf(charge: Pick<Charge, 'client' | 'digests'>): string {
  return clientDigest(charge).slice(0, 10);
}
