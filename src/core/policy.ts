import { type Anchor, LONGEST_PERIOD_MS, type Period } from './calendar.js';
import { invalid } from './errors.js';
import { toMs } from './options.js';
import type { CountFunction } from './policy-options.js';
import type { StoreFeature } from './store.js';
import { type RateLimitStrategy, TRAITS } from './strategy.js';

/** A function that the app gave for a policy field. It computes the value from a request and its context. */
export type Computed = (req: unknown, context: unknown) => unknown;

/** A `Policy` after validation, with every field set. */
export interface PolicyFields {
  maxRequests: number | Computed;
  windowSeconds: number | Computed;
  period: Period | undefined;
  timeZone: string | Computed | undefined;
  anchor: Anchor | Computed | undefined;
  strategy: RateLimitStrategy;
  resolutionSeconds: number | undefined;
  leaseSeconds: number | undefined;
  keyFunction: Computed | undefined;
  showKeys: boolean;
  cost: number | Computed;
  skip: Computed | undefined;
  perRoute: boolean;
  count: 'all' | 'failures' | 'successes' | CountFunction;
  resetOnSuccess: boolean;
  /** The length of a block, or a list of at least two lengths for successive blocks. 0 means that none starts. */
  blockSeconds: number | readonly number[];
  maxWaitMs: number;
  prefetch: number;
  thresholds: readonly number[];
  shadow: boolean;
  beforeGuards: boolean;
  afterGuards: boolean;
  onStoreError: 'local' | 'allow' | 'deny';
  message: string;
}

/** A policy with a name and a scope: what a request is checked against. */
export interface Limit extends Readonly<PolicyFields> {
  readonly name: string;
  /**
   * The text that identifies this limit's budgets in a store. It is part of the stored format, so it must not
   * change.
   */
  readonly scope: string;
  /**
   * True for an unnamed limit in a manual check whose `maxRequests` is a function. The computed maximum then
   * becomes part of the scope, so each maximum has its own budget.
   */
  readonly scopedByMaximum: boolean;
  /** True if `limitWithWindow` made this limit, by replacing a `windowSeconds` function with one of its results. */
  readonly isOneLength: boolean;
  /**
   * The length of the window. For `concurrency` it is the length of the lease, and for a `period` the longest
   * that the period can be. It is 0 while `windowSeconds` is still a function.
   */
  readonly windowMs: number;
  readonly resolutionMs: number | undefined;
  /** The length of the first block in `blockSeconds`, or 0 if a refusal starts no block. */
  readonly blockMs: number;
  readonly blockStepsMs: readonly number[] | undefined;
  /** The store features that this limit needs, each with the policy field that needs it, for error messages. */
  readonly needs: readonly (readonly [feature: StoreFeature, field: keyof PolicyFields])[];
  /** Whether the app set `cost`, even to 1. When `settle` is given a plain number, it looks for such a limit. */
  readonly setsCost: boolean;
  /** Whether `createCharge` alone makes a complete charge for this limit, so that `ChargeBuilder` adds no field. */
  readonly isBasic: boolean;
}

/**
 * How a limit got its name: the user chose it (`named`), it is named after its route (`route`), or it was
 * written with no name in a manual check (`manual`).
 */
export type Naming = 'named' | 'route' | 'manual';

export const MAX_LIMITS_PER_REQUEST = 16;
/** The largest cost, and the largest maximum of a fixed window or period. */
export const MAX_AMOUNT: number = Number.MAX_SAFE_INTEGER;
/** The largest maximum of a sliding window, a token bucket or a concurrency limit. */
export const MAX_REQUESTS = 1e9;
export const MAX_LOG_ENTRIES = 1e5;
const DEFAULT_LEASE_SECONDS = 30;

export const DEFAULT_POLICY: PolicyFields = {
  maxRequests: 60,
  windowSeconds: 60,
  period: undefined,
  timeZone: undefined,
  anchor: undefined,
  strategy: 'fixedWindow',
  resolutionSeconds: undefined,
  leaseSeconds: undefined,
  keyFunction: undefined,
  showKeys: false,
  cost: 1,
  skip: undefined,
  perRoute: false,
  count: 'all',
  resetOnSuccess: false,
  blockSeconds: 0,
  maxWaitMs: 0,
  prefetch: 0,
  thresholds: [],
  shadow: false,
  beforeGuards: false,
  afterGuards: false,
  onStoreError: 'local',
  message: 'Too many requests. Try again later.',
};

export const POLICY_FIELDS = Object.keys(DEFAULT_POLICY) as (keyof PolicyFields)[];

/**
 * Returns the largest finite `maxRequests` that the policy's strategy can count exactly. A sliding window with
 * no `resolutionSeconds` takes the least, because it logs every request.
 */
export function largestMaximum({ strategy, resolutionSeconds }: PolicyFields): number {
  if (TRAITS[strategy].keepsLog && !resolutionSeconds) return MAX_LOG_ENTRIES;
  return TRAITS[strategy].takesLargeMaximum ? MAX_AMOUNT : MAX_REQUESTS;
}

/**
 * Whether `maxRequests` may be `Infinity`. It may not for a token bucket, whose refill rate comes from the
 * maximum, or for a sliding window with no `resolutionSeconds`, whose log would grow without bound.
 */
export function canBeUnlimited(fields: PolicyFields): boolean {
  return !TRAITS[fields.strategy].refills && largestMaximum(fields) > MAX_LOG_ENTRIES;
}

/** Returns `maximum`, lowered if necessary to the largest value that the policy's strategy accepts. */
export function nearestMaximum(fields: PolicyFields, maximum: number): number {
  return maximum === Infinity && canBeUnlimited(fields) ? maximum : Math.min(maximum, largestMaximum(fields));
}

export function assertMaximumSuits(fields: PolicyFields, maximum: number, location: string): void {
  if (nearestMaximum(fields, maximum) === maximum) return;
  const fix =
    largestMaximum(fields) === MAX_LOG_ENTRIES
      ? `slidingWindow logs every request, so use at most ${MAX_LOG_ENTRIES}, or another strategy, or set resolutionSeconds.`
      : maximum === Infinity
        ? 'A tokenBucket refills by its maximum, so use a number, or another strategy.'
        : `Use a whole number from 0 to ${MAX_REQUESTS} with ${fields.strategy}. Only a fixed window or period takes more.`;
  throw invalid('maxRequests', maximum, location, fix);
}

/**
 * Makes a `Limit` from validated policy fields, and works out its `scope`. The scope holds the strategy, the
 * window and the name, so a named policy keeps what was spent when its maximum changes. The scope of an unnamed
 * limit also holds the maximum, since only its numbers tell it from other limits.
 */
export function createLimit(
  name: string,
  fields: PolicyFields,
  naming: Naming,
  location: string,
  setsCost = false,
): Limit {
  const { maxRequests, strategy, resolutionSeconds, blockSeconds, thresholds } = fields;
  const isComputed = typeof maxRequests === 'function';
  if (!isComputed) assertMaximumSuits(fields, maxRequests, location);
  const blocksMs = [blockSeconds].flat().map(toMs);
  const needs = needsOf(fields);
  const identity = naming === 'named' ? [name] : [name, isComputed ? null : maximumInScope(maxRequests)];
  // Copy only the known fields, in a fixed order, so that all limits have the same object shape in V8.
  const policy = Object.fromEntries(POLICY_FIELDS.map((field) => [field, fields[field]]));
  return {
    ...(policy as unknown as PolicyFields),
    name,
    scope: JSON.stringify([strategy, windowInScope(fields), ...identity]),
    scopedByMaximum: naming === 'manual' && isComputed,
    isOneLength: false,
    windowMs: windowMsOf(fields),
    resolutionMs: resolutionSeconds && toMs(resolutionSeconds),
    blockMs: blocksMs[0],
    blockStepsMs: blocksMs.length > 1 ? blocksMs : undefined,
    needs,
    setsCost,
    isBasic: needs.length === 0 && thresholds.length === 0 && !fields.showKeys,
  };
}

/**
 * Returns the limit for one handler. A `perRoute` limit gets the route in its scope, and so a budget of its
 * own.
 */
export function limitOnRoute(limit: Limit, route: string): Limit {
  return limit.perRoute ? { ...limit, scope: `[${limit.scope},${JSON.stringify(route)}]` } : limit;
}

/**
 * Returns a copy of a limit whose `windowSeconds` is a function, with that function replaced by a number. The
 * copy has the same scope, and so the same budgets, as a limit that was written with that number.
 */
export function limitWithWindow(limit: Limit, windowSeconds: number): Limit {
  const constant = { ...limit, windowSeconds, windowMs: toMs(windowSeconds), isOneLength: true };
  // `replace` changes only the first match. That is the window, because it precedes the name in a scope.
  const [computed, fixed] = [limit, constant].map((each) => JSON.stringify(windowInScope(each)));
  return { ...constant, scope: limit.scope.replace(computed, fixed) };
}

export function hasComputedWindow({ windowSeconds }: PolicyFields): boolean {
  return typeof windowSeconds === 'function';
}

/**
 * Returns the scope of a `scopedByMaximum` limit for one computed maximum. The limit's own scope ends in
 * `null]`, and the maximum replaces that `null`.
 */
export function scopeWithMaximum({ scope }: Limit, maximum: number): string {
  return `${scope.slice(0, -'null]'.length)}${JSON.stringify(maximumInScope(maximum))}]`;
}

function maximumInScope(maximum: number): number | string {
  return maximum === Infinity ? 'unlimited' : maximum;
}

function windowMsOf({ strategy, period, leaseSeconds, windowSeconds }: PolicyFields): number {
  if (TRAITS[strategy].holdsPlaces) return toMs(leaseSeconds ?? DEFAULT_LEASE_SECONDS);
  if (period) return LONGEST_PERIOD_MS[period];
  return typeof windowSeconds === 'number' ? toMs(windowSeconds) : 0;
}

/**
 * Returns the part of a scope that describes the window. A plain window is its length in ms. Periods, leases,
 * resolutions and lists of blocks give a string instead, so that a node of release 0.1.0, which has none of
 * these and always uses a number, never reads their state.
 */
function windowInScope(fields: PolicyFields): number | string {
  const { strategy, period, resolutionSeconds, blockSeconds, windowSeconds } = fields;
  const length = typeof windowSeconds === 'number' ? toMs(windowSeconds) : 'computed';
  // Leave the lease's length out of the scope, so that places stay taken when a deploy changes `leaseSeconds`.
  const window = TRAITS[strategy].holdsPlaces ? 'lease' : (period ?? length);
  const resolution = resolutionSeconds ? `/${toMs(resolutionSeconds)}` : '';
  const suffix = resolution + (typeof blockSeconds === 'number' ? '' : '+steps');
  return suffix ? window + suffix : window;
}

function needsOf(fields: PolicyFields): Limit['needs'] {
  const uses: [isUsed: boolean, feature: StoreFeature | undefined, field: keyof PolicyFields][] = [
    [fields.maxRequests === Infinity, 'usage', 'maxRequests'],
    [fields.period !== undefined, 'calendar', 'period'],
    [fields.resolutionSeconds !== undefined, 'resolution', 'resolutionSeconds'],
    [true, TRAITS[fields.strategy].feature, 'strategy'],
    [typeof fields.blockSeconds !== 'number', 'blockSteps', 'blockSeconds'],
  ];
  return uses.flatMap(([isUsed, feature, field]) => (isUsed && feature ? [[feature, field] as const] : []));
}
