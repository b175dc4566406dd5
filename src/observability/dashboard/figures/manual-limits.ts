// Converts a limit that is defined in a manual check to and from JSON, to share it with the other processes.
import { isDeepStrictEqual } from 'node:util';
import { createLimit, DEFAULT_POLICY, type Limit, POLICY_FIELDS } from '../../../core/policy.js';
import type { LimitCharge } from '../../../limiter/charges/charge.js';
import type { ClientKind } from '../views.js';
import type { ManualLimit } from './figures.js';

export function describeManualLimit(
  { policy, scope, limit }: Pick<LimitCharge, 'policy' | 'scope' | 'limit'>,
  kinds: ClientKind[],
): ManualLimit {
  const all = { ...policy, maxRequests: policy.scopedByMaximum ? limit : policy.maxRequests };
  const own = POLICY_FIELDS.filter((field) => !isDeepStrictEqual(all[field], DEFAULT_POLICY[field]));
  const computed = own.filter((field) => typeof all[field] === 'function');
  const plain = own.filter((field) => !computed.includes(field));
  return {
    name: policy.name,
    scope,
    kinds,
    computed,
    fields: Object.fromEntries(plain.map((field) => [field, all[field]])),
  };
}

/**
 * Rebuilds a `Limit` from its shared description. Its functions return undefined, so it can be shown and used to find a
 * budget, but not to check a request.
 */
export function limitFrom({ name, scope, fields, computed }: ManualLimit): Limit {
  const functions = Object.fromEntries(computed.map((field) => [field, () => undefined]));
  const all = { ...DEFAULT_POLICY, ...fields, ...functions };
  // JSON writes Infinity as null.
  return { ...createLimit(name, { ...all, maxRequests: all.maxRequests ?? Infinity }, 'named', name), scope };
}
