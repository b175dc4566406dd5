// Computes the digests under which the store has a key's budgets. Processes share these, so that the key itself is
// never stored.
import { budgetDigest, clientDigest } from '../../../core/digest.js';
import type { Limit } from '../../../core/policy.js';
import { labelOf } from '../../../limiter/clients/client.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import type { KeyDigests, ManualLimit } from './figures.js';

export function keyDigestsOf(client: string, scopes: readonly string[]): KeyDigests {
  const byScope = Object.fromEntries(scopes.map((scope) => [scope, budgetDigest({ scope, client })]));
  return { label: labelOf(client), client: clientDigest({ client }), byScope };
}

/** Returns the scopes of the limits that count clients by key and not by address. */
export function keyedScopes(limits: readonly Limit[], manualLimits: readonly ManualLimit[]): string[] {
  const declared = limits.filter((limit) => !isByIp(limit));
  const manual = manualLimits.filter(({ kinds }) => kinds.includes('key'));
  return [...new Set([...declared, ...manual].map(({ scope }) => scope))];
}
