import { invalid } from './errors.js';
import { callback, flag, oneOf, parseOption, type Parser, type Parsers } from './options.js';
import { seconds, text, toMs, wholeNumber } from './options.js';
import { type RateLimitStrategy, STRATEGY_NAMES } from './strategy.js';

/** Computes a value from a request, at once or as a promise. `context` is absent in a manual check. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the request's type is the app's own
export type RequestFunction<T, Context> = (req: any, context: Context) => T | Promise<T>;

/** One limit. Every field that is unset comes from the policy named `default`. */
export interface Policy<Context = never> {
  /** The budget per window, or a function for plan tiers. `0` refuses everything. Default 60. */
  maxRequests?: number | string | RequestFunction<number | string, Context>;
  /** The window, to the millisecond. Default 60. */
  windowSeconds?: number | string;
  /** How spent units come back. Default `'fixedWindow'`. */
  strategy?: RateLimitStrategy;
  /** Names the client with a string or number. Anything else, or `''`, means its IP. Default `byIp`. */
  keyFunction?: RequestFunction<unknown, Context>;
  /** Whole units that one request spends. Default 1. */
  cost?: number | string | RequestFunction<number | string, Context>;
  /** Leaves this limit out for a request, when it returns true. */
  skip?: RequestFunction<unknown, Context>;
  /** One budget for each handler, instead of one for all the routes that use the policy. */
  perRoute?: boolean;
  /** Which outcomes stay spent. A failure is a throw, or a status of 400 and up. Default `'all'`. */
  count?: 'all' | 'failures' | 'successes';
  /** A successful response clears this client's budget. */
  resetOnSuccess?: boolean;
  /** The first refusal locks the client out for this long. */
  blockSeconds?: number | string;
  /** Counts and reports, but never refuses and writes no header. */
  shadow?: boolean;
  /** Checks after all other guards, so that `keyFunction` sees `req.user`. */
  afterGuards?: boolean;
  /** While the shared store is down: enforce in this process (the default), admit, or answer 503. */
  onStoreError?: 'local' | 'allow' | 'deny';
  /** The text of the refusal. */
  message?: string;
}

/** Takes a request and a context of any framework. */
export type Computed = (req: unknown, context: unknown) => unknown;

/** A policy after validation, with every field set. */
export interface PolicyFields extends Required<
  Omit<Policy, 'maxRequests' | 'windowSeconds' | 'keyFunction' | 'cost' | 'skip' | 'blockSeconds'>
> {
  maxRequests: number | Computed;
  windowSeconds: number;
  keyFunction: Computed | undefined;
  cost: number | Computed;
  skip: Computed | undefined;
  blockSeconds: number;
}

/** A policy with a name and a budget: what a request is checked against. */
export interface Limit extends Readonly<PolicyFields> {
  readonly name: string;
  /** Identifies this limit's budgets in a store. Its spelling is part of the stored format. */
  readonly scope: string;
  /** For an unnamed limit in a manual check, whose budget goes by the maximum that the call resolves. */
  readonly scopedByMaximum: boolean;
  readonly windowMs: number;
  readonly blockMs: number;
}

export const MAX_LIMITS_PER_REQUEST = 16;
export const MAX_REQUESTS = 1e9;
const MAX_LOGGED_REQUESTS = 1e5;

export const DEFAULT_POLICY: PolicyFields = {
  maxRequests: 60,
  windowSeconds: 60,
  strategy: 'fixedWindow',
  keyFunction: undefined,
  cost: 1,
  skip: undefined,
  perRoute: false,
  count: 'all',
  resetOnSuccess: false,
  blockSeconds: 0,
  shadow: false,
  afterGuards: false,
  onStoreError: 'local',
  message: 'Too many requests. Try again later.',
};

const maximum = wholeNumber(0, MAX_REQUESTS);
export const COST: Parser<number> = wholeNumber(0, Number.MAX_SAFE_INTEGER);

function orFunction(parser: Parser<number>): Parser<number | Computed> {
  return (value, reject) => (typeof value === 'function' ? (value as Computed) : parser(value, reject));
}

export const POLICY_PARSERS: Parsers<PolicyFields> = {
  maxRequests: orFunction(maximum),
  windowSeconds: seconds(0.001),
  strategy: oneOf(STRATEGY_NAMES),
  keyFunction: callback(),
  cost: orFunction(COST),
  skip: callback(),
  perRoute: flag,
  count: oneOf(['all', 'failures', 'successes']),
  resetOnSuccess: flag,
  blockSeconds: seconds(0),
  shadow: flag,
  afterGuards: flag,
  onStoreError: oneOf(['local', 'allow', 'deny']),
  message: text,
};

export const POLICY_FIELDS = Object.keys(POLICY_PARSERS) as (keyof PolicyFields)[];

export function parseMaximum(value: unknown, strategy: RateLimitStrategy, place: string): number {
  const parsed = parseOption(maximum, 'maxRequests', value, place);
  if (strategy !== 'slidingWindow' || parsed <= MAX_LOGGED_REQUESTS) return parsed;
  const fix = `slidingWindow logs every request, so use at most ${MAX_LOGGED_REQUESTS}, or another strategy.`;
  throw invalid('maxRequests', value, place, fix);
}

export function parseCost(value: unknown, place: string): number {
  return parseOption(COST, 'cost', value, place);
}

/**
 * A budget goes by name, strategy and window, so a named policy keeps what was spent when its maximum
 * changes. An unnamed one has only its numbers to be known by, so its maximum counts too.
 */
export function createLimit(name: string, fields: PolicyFields, naming: Naming, place: string): Limit {
  const { maxRequests, strategy } = fields;
  const isComputed = typeof maxRequests === 'function';
  if (!isComputed) parseMaximum(maxRequests, strategy, place);
  const windowMs = toMs(fields.windowSeconds);
  const identity = naming === 'named' ? [name] : [name, isComputed ? null : maxRequests];
  // Copied field by field, so that every limit has one shape and carries nothing else along.
  const policy = Object.fromEntries(POLICY_FIELDS.map((field) => [field, fields[field]]));
  return {
    ...(policy as unknown as PolicyFields),
    name,
    scope: JSON.stringify([strategy, windowMs, ...identity]),
    scopedByMaximum: naming === 'manual' && isComputed,
    windowMs,
    blockMs: toMs(fields.blockSeconds),
  };
}

/** The limit as one handler uses it: with a budget of its own, if the policy is `perRoute`. */
export function limitOnRoute(limit: Limit, route: string): Limit {
  return limit.perRoute ? { ...limit, scope: `[${limit.scope},${JSON.stringify(route)}]` } : limit;
}

/** Where a limit's name comes from: the user, the route that it decorates, or nowhere. */
export type Naming = 'named' | 'route' | 'manual';
