import type { ExecutionContext } from '@nestjs/common';
import type { RateLimitDecision } from '../core/decision.js';
import type { Policy } from '../core/policy.js';
import type { RateLimitStore } from '../core/store.js';

/** One limit. Every field that is unset comes from the policy named `default`. */
export type RateLimitPolicy = Policy<ExecutionContext>;

/** A limit written where it is used. */
export interface RateLimitOptions extends RateLimitPolicy {
  /** Names this limit. In a decorator, that also registers it for other routes and the service. */
  name?: string;
  /** Spends from this named policy's budget. Other fields, such as `cost`, override the policy's here. */
  policy?: string;
  /** In a decorator: adds to the limits of the controller or module, instead of replacing them. */
  inherit?: boolean;
}

/** A policy's name, a limit written in place, or several of either. */
export type RateLimits = string | RateLimitOptions | readonly (string | RateLimitOptions)[];

/** The policy named `default`, and the settings of the limiter. */
export interface RateLimitModuleOptions extends RateLimitPolicy {
  /** Where budgets live: `'memory'` (the default), the app's default TypeORM `DataSource`, or a store. */
  storage?: 'memory' | 'database' | RateLimitStore;
  /** Named policies. Routes that name the same policy share its budget. */
  policies?: Record<string, RateLimitPolicy>;
  /** What an undecorated route gets. Default `['default']`; `[]` limits decorated routes only. */
  limits?: RateLimits;
  /** The start of the `-Limit`, `-Remaining` and `-Reset` headers, or `false`. Default `'X-RateLimit'`. */
  headerPrefix?: string | false;
  /** `'draft-10'` adds the IETF `RateLimit` and `RateLimit-Policy` headers. */
  ietfHeaders?: 'draft-10' | false;
  /** How far to believe `X-Forwarded-For`: one hop, a number of hops, or these proxies. Unset: `req.ip`. */
  trustProxy?: boolean | number | string | readonly string[];
  /** IPv6 clients are grouped by this prefix. Default 56. */
  ipv6Prefix?: number | string;
  /** Addresses or CIDRs that are never limited. */
  exempt?: string | readonly string[];
  /** The most budgets held in memory. Default 1,000,000. */
  maxKeys?: number | string;
  /** The longest that a check waits for a shared store, queueing included. Default 1000. */
  storeTimeoutMs?: number | string;
  /** Unix ms. When given, every store uses it instead of its own time. */
  clock?: () => number;
  /** Makes the error thrown in place of the standard refusal, if any. `context` is absent in a manual check. */
  exceptionFactory?: (decision: RateLimitDecision, context: ExecutionContext) => Error | undefined;
  /** `false` admits everything. */
  enabled?: boolean | string;
  /** `false` keeps refusals out of the log. Outages and warnings are always logged. */
  logRefusals?: boolean | string;
}

/** A class for `forRootAsync`'s `useClass` or `useExisting`. */
export interface RateLimitOptionsFactory {
  createRateLimitOptions(): RateLimitModuleOptions | Promise<RateLimitModuleOptions>;
}
