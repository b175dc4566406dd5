import type { RateLimitRequest } from './app-types.js';
import type { Period } from './calendar.js';
import type { RateLimitStrategy } from './strategy.js';

/** Computes a policy field from a request, and may be async. `context` is absent in a manual check. */
export type RequestFunction<T, Context> = (req: RateLimitRequest, context: Context) => T | Promise<T>;

/** How a request ended. */
export interface RequestOutcome {
  /** The response's status. Absent outside HTTP. */
  readonly status?: number;
  /** What the handler threw, if anything. */
  readonly error?: unknown;
}

/** Returns true if a request that ended with this outcome counts against the limit, and false to refund it. */
export type CountFunction = (outcome: RequestOutcome, req: RateLimitRequest) => boolean | Promise<boolean>;

/** The settings of one limit. Every field that is unset is inherited from the policy named `default`. */
export interface Policy<Context = never> {
  /**
   * The units that a client may spend in a window, or a function that returns them, as for plan tiers. `0`
   * refuses everything, and `Infinity` counts without refusing. Default 60.
   */
  maxRequests?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /**
   * The length of the window, which may have a fraction. If a function computes it, each length has a separate
   * budget. Default 60.
   */
  windowSeconds?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /** Counts by calendar day, week, month or year, instead of by `windowSeconds`. Weeks start on Monday. */
  period?: Period;
  /** The IANA time zone of a `period`. Default `'UTC'`. */
  timeZone?: string | RequestFunction<string | null | undefined, Context>;
  /**
   * A moment at which a `period` starts, such as the start of a subscription. A time with no offset is read in
   * `timeZone`. By default, periods start at midnight.
   */
  anchor?:
    | Date
    | number
    | bigint
    | string
    | RequestFunction<Date | number | bigint | string | null | undefined, Context>;
  /** The algorithm that counts, which decides how spent units come back. Default `'fixedWindow'`. */
  strategy?: RateLimitStrategy;
  /**
   * For `slidingWindow`: groups requests into steps of this length, with one log entry for each, to keep the
   * log short.
   */
  resolutionSeconds?: number | bigint | string;
  /** For `concurrency`: how long a place stays taken after the process that holds it has died. Default 30. */
  leaseSeconds?: number | bigint | string;
  /**
   * Returns the key that identifies the client: a string, a number or an ORM's id. If it returns anything else,
   * or `''`, the client is identified by its IP address. Default `byIp`.
   */
  keyFunction?: RequestFunction<unknown, Context>;
  /**
   * Shows this policy's client keys in logs, events, overrides and the dashboard, instead of their
   * fingerprints. Set it only if the keys are not secret.
   */
  showKeys?: boolean;
  /** Whole units that one request spends. Default 1. */
  cost?: number | bigint | string | RequestFunction<number | bigint | string, Context>;
  /** If this returns true for a request, the limit does not apply to that request. */
  skip?: RequestFunction<unknown, Context>;
  /** Gives each handler its own budget, instead of one budget for all the routes that use the policy. */
  perRoute?: boolean;
  /**
   * Which requests count against the limit. The others are refunded when they end. A request fails if its
   * handler throws, or its status is 400 or above. Default `'all'`.
   */
  count?: 'all' | 'failures' | 'successes' | CountFunction;
  /** Resets the client's budget after each successful response, as after a correct login. */
  resetOnSuccess?: boolean;
  /**
   * Blocks the client for this long after its first refusal. With a list, each further block takes the next
   * length.
   */
  blockSeconds?: number | bigint | string | readonly (number | bigint | string)[];
  /** How long a request may wait for room before it is refused. Default 0. */
  maxWaitMs?: number | bigint | string;
  /**
   * How many units a process may take from a shared store in advance for a busy client, so that it can admit
   * that client's next requests without a round trip. Default 0.
   */
  prefetch?: number | bigint | string;
  /** Shares of the maximum, such as `[0.8, 1]`. Reaching one emits a `threshold` event. */
  thresholds?: string | readonly (number | bigint | string)[];
  /** Makes the limit a dry run: it counts and reports, but never refuses a request and writes no header. */
  shadow?: boolean;
  /** Checks the limit before all other guards, even if the policy has functions that would make it run later. */
  beforeGuards?: boolean;
  /** Checks after all other guards, so that `keyFunction` sees `req.user`. */
  afterGuards?: boolean;
  /**
   * What to do while the shared store is down: count in this process (`'local'`, the default), admit every
   * request (`'allow'`), or answer 503 (`'deny'`).
   */
  onStoreError?: 'local' | 'allow' | 'deny';
  /** The message that a refused client gets. */
  message?: string;
}
