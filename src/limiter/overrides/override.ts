import type { RateLimitPolicyName } from '../../core/app-types.js';
import { digest } from '../../core/digest.js';
import { parseOptions, type Parsers, seconds, text, withoutBlanks } from '../../core/options.js';
import { invalid } from '../../core/errors.js';
import { recordText, type StoredRecord } from '../../core/records.js';
import { MAXIMUM } from '../policies/policy-parsers.js';

/** What to replace a policy's maximum with. */
export interface RateLimitOverrideOptions<Amount = number> {
  readonly maxRequests: Amount;
  /** How long it holds. Default: until it is cleared. */
  readonly seconds?: Amount;
  /** For the log and the dashboard. Up to 500 characters. */
  readonly reason?: string;
}

/** An override that is in force. */
export interface RateLimitOverride {
  readonly policy: RateLimitPolicyName;
  /** An address, `key:` and a fingerprint, or with `showKeys` the key. Null when it is for every client. */
  readonly client: string | null;
  readonly maxRequests: number;
  /** Unix ms. Undefined when it holds until it is cleared. */
  readonly expiresAtMs: number | undefined;
  readonly reason: string | undefined;
}

/** @internal */
export interface Override extends RateLimitOverride {
  /** The client's digest, by which a check finds it. Null when it is for every client. */
  readonly digest: string | null;
}

const MAX_REASON_LENGTH = 500;

const PARSERS: Parsers<RateLimitOverrideOptions> = {
  maxRequests: MAXIMUM,
  seconds: seconds(0.001),
  reason: (value, reject) =>
    text(value, reject).length <= MAX_REASON_LENGTH
      ? (value as string)
      : reject(`Use at most ${MAX_REASON_LENGTH} characters.`),
};

/** @internal */
export function parseOverrideOptions(options: unknown, location: string): RateLimitOverrideOptions {
  const { maxRequests, ...others } = parseOptions(PARSERS, withoutBlanks(options, location), location);
  if (maxRequests === undefined)
    throw invalid('maxRequests', undefined, location, 'An override needs the new maximum.');
  return { maxRequests, ...others };
}

/** @internal */
export function recordIdOf({ policy, digest: client }: Pick<Override, 'policy' | 'digest'>): string {
  return digest(policy, client ?? '');
}

/**
 * The stored form: a JSON array in ASCII, with the maximum as text since JSON has no `Infinity`.
 * @internal
 */
export function toRecord(override: Override): StoredRecord {
  const { policy, digest, client, maxRequests, expiresAtMs, reason } = override;
  const text = recordText([policy, digest, client, String(maxRequests), expiresAtMs, reason]);
  return { id: recordIdOf(override), text, expiresAtMs };
}

/**
 * Throws if the text is no override.
 * @internal
 */
export function fromRecord(text: string): Override {
  const [policy, digest, client, maximum, expiresAtMs, reason] = JSON.parse(text);
  const maxRequests = MAXIMUM(maximum, (fix) => {
    throw invalid('maxRequests', maximum, 'a stored override', fix);
  });
  return {
    policy,
    digest,
    client,
    maxRequests,
    expiresAtMs: expiresAtMs ?? undefined,
    reason: reason ?? undefined,
  };
}
