import type { RateLimitPolicyName } from '../../core/app-types.js';
import { digest } from '../../core/digest.js';
import { parseOptions, type Parsers, seconds, text, withoutBlanks } from '../../core/options.js';
import { invalid } from '../../core/errors.js';
import { recordText, type StoredRecord } from '../../core/records.js';
import { MAXIMUM } from '../policies/policy-parsers.js';

/** The options of an override, which replaces a policy's `maxRequests` at run time. */
export interface RateLimitOverrideOptions<Amount = number> {
  readonly maxRequests: Amount;
  /** How long the override lasts. By default it lasts until it is cleared. */
  readonly seconds?: Amount;
  /** Why the override was made, in up to 500 characters. It is shown in the log and the dashboard. */
  readonly reason?: string;
}

/** An override that is in force. */
export interface RateLimitOverride {
  readonly policy: RateLimitPolicyName;
  /**
   * The client: an address, `key:` and a fingerprint, or with `showKeys` the key. Null if the override is for
   * every client.
   */
  readonly client: string | null;
  readonly maxRequests: number;
  /** When the override ends, in Unix ms. Undefined if it lasts until it is cleared. */
  readonly expiresAtMs: number | undefined;
  readonly reason: string | undefined;
}

/** @internal */
export interface Override extends RateLimitOverride {
  /** The `clientDigest` by which a check looks the override up. Null if the override is for every client. */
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
 * Converts an override to a stored record, whose text is a JSON array. The maximum is written as a string,
 * because JSON has no `Infinity`.
 * @internal
 */
export function toRecord(override: Override): StoredRecord {
  const { policy, digest, client, maxRequests, expiresAtMs, reason } = override;
  const text = recordText([policy, digest, client, String(maxRequests), expiresAtMs, reason]);
  return { id: recordIdOf(override), text, expiresAtMs };
}

/**
 * Parses the text that `toRecord` wrote. Throws if it is not a valid override.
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
