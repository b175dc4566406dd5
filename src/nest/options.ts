import type { ExecutionContext } from '@nestjs/common';
import type { RateLimitRequest } from '../core/app-types.js';
import type { RateLimitDecision } from '../core/decision.js';
import type { Policy } from '../core/policy-options.js';
import type { RateLimitStore } from '../core/store.js';
import type { LimitOptions, Limits, RateLimiterOptions } from '../limiter/options.js';

/** One limit. Every field that is unset comes from the policy named `default`. */
export type RateLimitPolicy = Policy<ExecutionContext>;

/** A limit that is defined where it is used, as in `@RateLimit({ maxRequests: 5 })`. */
export type RateLimitOptions = LimitOptions<ExecutionContext>;

/** A policy's name, an inline limit, or an array of either. */
export type RateLimits = Limits<ExecutionContext>;

/** The options of `RateLimitModule.forRoot()`: the fields of the policy named `default`, and the limiter's settings. */
export interface RateLimitModuleOptions extends Omit<RateLimiterOptions<ExecutionContext>, 'storage'> {
  /** Where budgets live: `'memory'` (the default), the app's default TypeORM `DataSource`, or a store. */
  storage?: 'memory' | 'database' | RateLimitStore;
  /** Limits on every HTTP request and WebSocket handshake, checked before routing, middleware and the body. */
  edgeLimits?: RateLimits;
  /** The start of the `-Limit`, `-Remaining` and `-Reset` headers, or `false`. Default `'X-RateLimit'`. */
  headerPrefix?: string | false;
  /** `'draft-10'` adds the IETF `RateLimit` and `RateLimit-Policy` headers. */
  ietfHeaders?: 'draft-10' | false;
  /** Returns extra headers for each decision, admitted or refused. They replace standard ones of the same name. */
  headers?: (
    decision: RateLimitDecision,
    req: RateLimitRequest,
  ) => Record<string, string | number | bigint | undefined>;
  /** Returns the error to throw for a refusal, or undefined for the standard one. A manual check has no `context`. */
  exceptionFactory?: (decision: RateLimitDecision, context: ExecutionContext) => Error | undefined;
}

/** The interface of a class that is given to `forRootAsync` as `useClass` or `useExisting`. */
export interface RateLimitOptionsFactory {
  createRateLimitOptions(): RateLimitModuleOptions | Promise<RateLimitModuleOptions>;
}
