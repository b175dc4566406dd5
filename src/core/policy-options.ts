import type { RateLimitRequest } from './app-types.js';
import type { Period } from './calendar.js';
import type { RateLimitStrategy } from './strategy.js';

/** Computes a value from a request, at once or as a promise. `context` is absent in a manual check. */
export type RequestFunction<T, Context> = (req: RateLimitRequest, context: Context) => T | Promise<T>;

/** How a request ended. */
export interface RequestOutcome {
  /** The response's status. Absent outside HTTP. */
  readonly status?: number;
  /** What the handler threw, if anything. */
  readonly error?: unknown;
}

/** Tells whether a request that ended this way stays spent. */
export type CountFunction = (outcome: RequestOutcome, req: RateLimitRequest) => boolean | Promise<boolean>;

/** One limit. Every field that is unset comes from the policy named `default`. */
export interface Policy<Context = never> {
  /** The budget, or a function for plan tiers. `0` refuses everything, and `Infinity` only counts. Default 60. */
  maxRequests?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /** The window, to the millisecond. With a function, each length has its own budget. Default 60. */
  windowSeconds?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /** A fixed window on the calendar, in place of `windowSeconds`. Weeks start on Monday. */
  period?: Period;
  /** The IANA time zone of a `period`. Default `'UTC'`. */
  timeZone?: string | RequestFunction<string | null | undefined, Context>;
  /** When a `period` starts, such as a subscription's start. With no offset, it is in `timeZone`. Default: midnight. */
  anchor?:
    | Date
    | number
    | bigint
    | string
    | RequestFunction<Date | number | bigint | string | null | undefined, Context>;
  /** How spent units come back. Default `'fixedWindow'`. */
  strategy?: RateLimitStrategy;
  /** For `slidingWindow`: entries lapse on multiples of this, which keeps the log short. */
  resolutionSeconds?: number | bigint | string;
  /** For `concurrency`: how long a dead process keeps its places. Default 30. */
  leaseSeconds?: number | bigint | string;
  /** Names the client with a string, a number or an ORM's id. Anything else, or `''`, means its IP. Default `byIp`. */
  keyFunction?: RequestFunction<unknown, Context>;
  /** Its keys are no secret, so logs, events, overrides and the dashboard show them in place of fingerprints. */
  showKeys?: boolean;
  /** Whole units that one request spends. Default 1. */
  cost?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /** Leaves this limit out for a request, when it returns true. */
  skip?: RequestFunction<unknown, Context>;
  /** One budget for each handler, instead of one for all the routes that use the policy. */
  perRoute?: boolean;
  /** Which outcomes stay spent. A failure is a throw, or a status of 400 and up. Default `'all'`. */
  count?: 'all' | 'failures' | 'successes' | CountFunction;
  /** A successful response clears this client's budget. */
  resetOnSuccess?: boolean;
  /** The first refusal locks the client out for this long. With a list, each further block takes the next. */
  blockSeconds?: number | bigint | string | readonly (number | bigint | string)[];
  /** How long a request may wait for room before it is refused. Default 0. */
  maxWaitMs?: number | bigint | string;
  /** On a shared store: how many units a process may take ahead for a busy client, to admit it with no call. Default 0. */
  prefetch?: number | bigint | string;
  /** Shares of the maximum, such as `[0.8, 1]`. Reaching one emits a `threshold` event. */
  thresholds?: string | readonly (number | bigint | string)[];
  /** Counts and reports, but never refuses and writes no header. */
  shadow?: boolean;
  /** Checks before all other guards, even though the policy has functions of the app's. */
  beforeGuards?: boolean;
  /** Checks after all other guards, so that `keyFunction` sees `req.user`. */
  afterGuards?: boolean;
  /** While the shared store is down: enforce in this process (the default), admit, or answer 503. */
  onStoreError?: 'local' | 'allow' | 'deny';
  /** The text of the refusal. */
  message?: string;
}
