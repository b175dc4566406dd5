import type { ExecutionContext } from '@nestjs/common';
import type { RateLimitRequest } from '../core/app-types.js';
import type { RateLimitDecision } from '../core/decision.js';
import type { Policy } from '../core/policy-options.js';
import type { RateLimitStore } from '../core/store.js';
import type { LimitOptions, Limits, RateLimiterOptions } from '../limiter/options.js';

/** One limit. Every field that is unset comes from the policy named `default`. */
export type RateLimitPolicy = Policy<ExecutionContext>;

/** A limit written where it is used. */
export type RateLimitOptions = LimitOptions<ExecutionContext>;

/** A policy's name, a limit written in place, or several of either. */
export type RateLimits = Limits<ExecutionContext>;

/** The policy named `default`, and the settings of the limiter. */
export interface RateLimitModuleOptions extends Omit<RateLimiterOptions<ExecutionContext>, 'storage'> {
  /** Where budgets live: `'memory'` (the default), the app's default TypeORM `DataSource`, or a store. */
  storage?: 'memory' | 'database' | RateLimitStore;
  /** Limits on every HTTP request and WebSocket handshake, checked before routing, middleware and the body. */
  edgeLimits?: RateLimits;
  /** The start of the `-Limit`, `-Remaining` and `-Reset` headers, or `false`. Default `'X-RateLimit'`. */
  headerPrefix?: string | false;
  /** `'draft-10'` adds the IETF `RateLimit` and `RateLimit-Policy` headers. */
  ietfHeaders?: 'draft-10' | false;
  /** More headers for each decision, admitted or refused. They replace standard ones of the same name. */
  headers?: (
    decision: RateLimitDecision,
    req: RateLimitRequest,
  ) => Record<string, string | number | bigint | undefined>;
  /** Makes the error thrown in place of the standard refusal, if any. `context` is absent in a manual check. */
  exceptionFactory?: (decision: RateLimitDecision, context: ExecutionContext) => Error | undefined;
}

/** A class for `forRootAsync`'s `useClass` or `useExisting`. */
export interface RateLimitOptionsFactory {
  createRateLimitOptions(): RateLimitModuleOptions | Promise<RateLimitModuleOptions>;
}
