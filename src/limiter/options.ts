import type { ByPolicy, RateLimitPolicyName } from '../core/app-types.js';
import type { Policy } from '../core/policy-options.js';
import type { RateLimitStore } from '../core/store.js';

/** A limit that is written inline, in a decorator or a manual check, instead of in `policies`. */
export interface LimitOptions<Context = never> extends Policy<Context> {
  /** Names this limit. In a decorator, that also registers it for other routes and the service. */
  name?: RateLimitPolicyName;
  /** Spends from this named policy's budget. Other fields, such as `cost`, override the policy's here. */
  policy?: RateLimitPolicyName;
  /** In a decorator: adds to the limits of the controller or module, instead of replacing them. */
  inherit?: boolean;
}

/** A policy's name, an inline limit, or an array of either. */
export type Limits<Context = never> = string extends RateLimitPolicyName
  ? string | LimitOptions<Context> | readonly (string | LimitOptions<Context>)[]
  : // Every string has a method named `anchor`, so without `length` a misspelt name would pass for options.
    | RateLimitPolicyName
    | (LimitOptions<Context> & { length?: never })
    | readonly (RateLimitPolicyName | (LimitOptions<Context> & { length?: never }))[];

/** The limiter's settings. The policy fields among them define the policy named `default`. */
export interface RateLimiterOptions<Context = never> extends Policy<Context> {
  /** Where budgets live: `'memory'` (the default), or a store. */
  storage?: 'memory' | RateLimitStore;
  /** Named policies. Routes and checks that name the same policy share its budget. */
  policies?: ByPolicy<Policy<Context>>;
  /** The limits for a route with no decorator, or a manual check that names none. Default `['default']`. */
  limits?: Limits<Context>;
  /**
   * Which proxies to trust in `X-Forwarded-For`: `true` for one hop, a number of hops, or a list of addresses
   * or CIDRs. If it is unset, the client's address is `req.ip`.
   */
  trustProxy?: boolean | number | string | readonly string[];
  /** A header in which a trusted proxy puts the client's address, such as `CF-Connecting-IP`. */
  clientIpHeader?: string;
  /** The prefix length, in bits, within which IPv6 addresses count as one client. Default 56. */
  ipv6Prefix?: number | bigint | string;
  /** Addresses or CIDRs that are never limited. */
  exempt?: string | readonly string[];
  /** The most budgets held in memory. Default 1,000,000. */
  maxKeys?: number | bigint | string;
  /** The longest that a check waits for a shared store, queueing included. Default 1000. */
  storeTimeoutMs?: number | bigint | string;
  /**
   * A function that returns the time in Unix ms, as for tests. If it is set, every store uses it instead of its
   * own clock.
   */
  clock?: () => number;
  /** Set it to `false` to turn the limiter off, so that every request is admitted. */
  enabled?: boolean | string;
  /** `false` keeps refusals out of the log. Outages and warnings are always logged. */
  logRefusals?: boolean | string;
}

/**
 * The client of a manual check: a key, an IP address, or a request, whose client is found as the guard would
 * find it.
 */
export type RateLimitClient =
  string | number | { readonly ip: string | undefined } | { readonly req: object };

/**
 * A client key as a database returns it: a `bigint`, bytes, or an id object such as an `ObjectId` or a
 * `Decimal`. For an id of any other class, pass `String(id)`.
 */
export type RateLimitId = bigint | Uint8Array | { toHexString(): string } | { toFixed(): string };

/** The options of a manual check. */
export interface RateLimitCheckOptions<Amount = number> {
  /** The whole units to spend, instead of each limit's own `cost`. */
  readonly cost?: Amount;
  /** How long to wait for room, instead of each limit's own `maxWaitMs`. */
  readonly maxWaitMs?: Amount;
  /**
   * Aborting this signal ends the wait for room. The call then rejects with the signal's reason, and spends
   * nothing.
   */
  readonly signal?: AbortSignal;
}

/** The health of the limiter, as `status()` returns it. */
export interface RateLimitStatus {
  /** False while the shared store is down. */
  readonly storeUp: boolean;
}
