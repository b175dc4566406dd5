import { type Anchor, LONGEST_PERIOD_MS, type Period } from './calendar.js';
import { invalid } from './errors.js';
import { toMs } from './options.js';
import type { CountFunction } from './policy-options.js';
import type { StoreFeature } from './store.js';
import { type RateLimitStrategy, TRAITS } from './strategy.js';

/** Takes a request and a context of any framework. */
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
  /** A list has at least two entries. */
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
  /** Identifies this limit's budgets in a store. Its spelling is part of the stored format. */
  readonly scope: string;
  /** For an unnamed limit in a manual check, whose budget goes by the maximum that the call resolves. */
  readonly scopedByMaximum: boolean;
  /** Set on a limit that `limitWithWindow` made for one length of a computed window. */
  readonly isOneLength: boolean;
  /** The window, the lease, or the longest that the period can be. 0 for a window that is still to be computed. */
  readonly windowMs: number;
  readonly resolutionMs: number | undefined;
  /** The first block. */
  readonly blockMs: number;
  readonly blockStepsMs: readonly number[] | undefined;
  /** What it needs of a store, and the field that asks for each. */
  readonly needs: readonly (readonly [feature: StoreFeature, field: keyof PolicyFields])[];
  /** Whether the app gave it a `cost`, even of 1. `settle` with a bare number looks for such a limit. */
  readonly setsCost: boolean;
  /** Whether its charges have nothing but their basic fields. */
  readonly isBasic: boolean;
}

/** Where a limit's name comes from: the user, the route that it decorates, or nowhere. */
export type Naming = 'named' | 'route' | 'manual';

export const MAX_LIMITS_PER_REQUEST = 16;
/** The largest cost, and the largest maximum of a fixed window or period. */
export const MAX_AMOUNT: number = Number.MAX_SAFE_INTEGER;
/** The largest maximum of the other strategies. */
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

/** The largest finite maximum that the strategy counts exactly. An exact log has an entry for each request. */
export function largestMaximum({ strategy, resolutionSeconds }: PolicyFields): number {
  if (TRAITS[strategy].keepsLog && !resolutionSeconds) return MAX_LOG_ENTRIES;
  return TRAITS[strategy].takesLargeMaximum ? MAX_AMOUNT : MAX_REQUESTS;
}

/** Whether the maximum may be `Infinity`. A bucket refills by its maximum, and an exact log would have no end. */
export function canBeUnlimited(fields: PolicyFields): boolean {
  return !TRAITS[fields.strategy].refills && largestMaximum(fields) > MAX_LOG_ENTRIES;
}

/** The maximum, or the largest that the strategy takes if that is less. */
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
 * A budget goes by name, strategy and window, so a named policy keeps what was spent when its maximum
 * changes. An unnamed one has only its numbers to be known by, so its maximum counts too.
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
  // Copied field by field, so that every limit has one shape and carries nothing else along.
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

/** The limit as one handler uses it: with a budget of its own, if the policy is `perRoute`. */
export function limitOnRoute(limit: Limit, route: string): Limit {
  return limit.perRoute ? { ...limit, scope: `[${limit.scope},${JSON.stringify(route)}]` } : limit;
}

/** A limit whose `windowSeconds` is a function, as it would be with this constant. It has that limit's budgets. */
export function limitWithWindow(limit: Limit, windowSeconds: number): Limit {
  const constant = { ...limit, windowSeconds, windowMs: toMs(windowSeconds), isOneLength: true };
  // The window comes before any name in a scope, so the first match is the right one.
  const [computed, fixed] = [limit, constant].map((each) => JSON.stringify(windowInScope(each)));
  return { ...constant, scope: limit.scope.replace(computed, fixed) };
}

export function hasComputedWindow({ windowSeconds }: PolicyFields): boolean {
  return typeof windowSeconds === 'function';
}

/** The scope of a limit that is `scopedByMaximum`: that of the same limit with this maximum as a constant. */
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

/** State that format 1 cannot hold goes under a string, where a node that knows only format 1 has a number. */
function windowInScope(fields: PolicyFields): number | string {
  const { strategy, period, resolutionSeconds, blockSeconds, windowSeconds } = fields;
  const length = typeof windowSeconds === 'number' ? toMs(windowSeconds) : 'computed';
  // A lease's length is left out, so that places stay taken through a deploy that changes it.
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
