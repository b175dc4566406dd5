import type { ByPolicy, RateLimitPolicyName } from '../core/app-types.js';
import type { Policy } from '../core/policy-options.js';
import type { RateLimitStore } from '../core/store.js';

/** A limit written where it is used. */
export interface LimitOptions<Context = never> extends Policy<Context> {
  /** Names this limit. In a decorator, that also registers it for other routes and the service. */
  name?: RateLimitPolicyName;
  /** Spends from this named policy's budget. Other fields, such as `cost`, override the policy's here. */
  policy?: RateLimitPolicyName;
  /** In a decorator: adds to the limits of the controller or module, instead of replacing them. */
  inherit?: boolean;
}

/** A policy's name, a limit written in place, or several of either. */
export type Limits<Context = never> = string extends RateLimitPolicyName
  ? string | LimitOptions<Context> | readonly (string | LimitOptions<Context>)[]
  : // Every string has a method named `anchor`, so without `length` a misspelt name would pass for options.
    | RateLimitPolicyName
    | (LimitOptions<Context> & { length?: never })
    | readonly (RateLimitPolicyName | (LimitOptions<Context> & { length?: never }))[];

/** The policy named `default`, and the settings of the limiter. */
export interface RateLimiterOptions<Context = never> extends Policy<Context> {
  /** Where budgets live: `'memory'` (the default), or a store. */
  storage?: 'memory' | RateLimitStore;
  /** Named policies. Routes and checks that name the same policy share its budget. */
  policies?: ByPolicy<Policy<Context>>;
  /** What an undecorated route, or a check that names no limit, gets. Default `['default']`. */
  limits?: Limits<Context>;
  /** How far to believe `X-Forwarded-For`: one hop, a number of hops, or these proxies. Unset: `req.ip`. */
  trustProxy?: boolean | number | string | readonly string[];
  /** A header in which a trusted proxy puts the client's address, such as `CF-Connecting-IP`. */
  clientIpHeader?: string;
  /** IPv6 clients are grouped by this prefix. Default 56. */
  ipv6Prefix?: number | bigint | string;
  /** Addresses or CIDRs that are never limited. */
  exempt?: string | readonly string[];
  /** The most budgets held in memory. Default 1,000,000. */
  maxKeys?: number | bigint | string;
  /** The longest that a check waits for a shared store, queueing included. Default 1000. */
  storeTimeoutMs?: number | bigint | string;
  /** Unix ms. When given, every store uses it instead of its own time. */
  clock?: () => number;
  /** `false` admits everything. */
  enabled?: boolean | string;
  /** `false` keeps refusals out of the log. Outages and warnings are always logged. */
  logRefusals?: boolean | string;
}

/** Whom a manual check is for: a key, an address, or whoever the guard would take a request to be from. */
export type RateLimitClient =
  string | number | { readonly ip: string | undefined } | { readonly req: object };

/**
 * A key as a database returns it: a `bigint`, bytes, or an id object such as an `ObjectId` or a `Decimal`. An id
 * of a class of your own needs `String(id)` to compile.
 */
export type RateLimitId = bigint | Uint8Array | { toHexString(): string } | { toFixed(): string };

/** The options of a manual check. */
export interface RateLimitCheckOptions<Amount = number> {
  /** Whole units, in place of each limit's own cost. */
  readonly cost?: Amount;
  /** How long to wait for room, in place of each limit's own `maxWaitMs`. */
  readonly maxWaitMs?: Amount;
  /** Ends the wait. The call then rejects with the signal's reason, and spends nothing. */
  readonly signal?: AbortSignal;
}

/** How the limiter stands. */
export interface RateLimitStatus {
  /** False while the shared store is down. */
  readonly storeUp: boolean;
}
