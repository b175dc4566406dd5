import { invalid } from '../../core/errors.js';
import { canBeUnlimited, DEFAULT_POLICY, MAX_LOG_ENTRIES, type PolicyFields } from '../../core/policy.js';
import { takesPlace, TRAITS } from '../../core/strategy.js';

type Condition = readonly [applies: (fields: PolicyFields) => boolean, fix: string];

const ON_CALENDAR: Condition = [({ period }) => period !== undefined, 'It needs a period.'];
const NOT_FOR_PLACES: Condition = [
  (fields) => !takesPlace(fields),
  'With concurrency, a place is given back however its request ends. Leave it out.',
];

/**
 * For each field that is valid only with certain others: a test of whether it applies, and the advice if it
 * does not. `inherit` goes through them in order, so a test sees the earlier fields already corrected.
 */
const CONDITIONS = {
  period: [
    ({ strategy }) => TRAITS[strategy].resetsAtWindowEnd,
    'A period is a fixed window. Leave out strategy, or use windowSeconds.',
  ],
  windowSeconds: [
    (fields) => fields.period === undefined && !takesPlace(fields),
    'A policy with a period, or with concurrency, has no window. Leave it out.',
  ],
  timeZone: ON_CALENDAR,
  anchor: ON_CALENDAR,
  resolutionSeconds: [
    ({ strategy, resolutionSeconds = 0, windowSeconds }) =>
      TRAITS[strategy].keepsLog &&
      (typeof windowSeconds === 'function' || resolutionSeconds <= windowSeconds),
    "It needs strategy: 'slidingWindow', and a window at least as long.",
  ],
  leaseSeconds: [takesPlace, "It needs strategy: 'concurrency'."],
  count: NOT_FOR_PLACES,
  resetOnSuccess: NOT_FOR_PLACES,
  prefetch: [
    (fields) => !takesPlace(fields) || fields.prefetch === 0,
    'With concurrency, a place that was taken ahead would shut out other work. Leave it out.',
  ],
  beforeGuards: [({ afterGuards }) => !afterGuards, 'Use either beforeGuards or afterGuards.'],
} satisfies Partial<Record<keyof PolicyFields, Condition>>;

/** Values that switch a field off, and so are accepted even where the field does not apply. */
const NEUTRAL_VALUES: readonly unknown[] = [undefined, false, 'all'];

/**
 * The fields that the top-level options may set for other policies to inherit, even if they do not apply to the
 * `default` policy itself.
 */
export const HANDED_DOWN = ['timeZone', 'anchor', 'resolutionSeconds', 'leaseSeconds'] as const;

export function fixFor(field: keyof typeof CONDITIONS): string {
  return CONDITIONS[field][1];
}

/**
 * Merges a policy's own fields over those of its base. If a field does not apply to the result, as `timeZone`
 * does not without a `period`, an inherited one is reset to its default, and an own one throws.
 */
export function inherit(base: PolicyFields, own: Partial<PolicyFields>, location: string): PolicyFields {
  const fields = { ...base, ...impliedBy(own, base), ...own };
  for (const [name, [applies, fix]] of Object.entries(CONDITIONS)) {
    if (applies(fields)) continue;
    const field = name as keyof typeof CONDITIONS;
    if (!NEUTRAL_VALUES.includes(own[field])) throw invalid(field, own[field], location, fix);
    Object.assign(fields, { [field]: DEFAULT_POLICY[field] });
  }
  if (
    own.strategy &&
    own.maxRequests === undefined &&
    fields.maxRequests === Infinity &&
    !canBeUnlimited(fields)
  )
    fields.maxRequests = DEFAULT_POLICY.maxRequests;
  assertLogIsBounded(fields, location);
  return fields;
}

/**
 * Returns the fields that a policy's own fields imply. For example, `period` implies a fixed window, and
 * `windowSeconds` cancels an inherited `period`.
 */
function impliedBy(own: Partial<PolicyFields>, base: PolicyFields): Partial<PolicyFields> {
  const isWindow = own.windowSeconds !== undefined;
  return {
    ...((own.period || (isWindow && takesPlace(base))) && { strategy: 'fixedWindow' }),
    ...(isWindow && { period: undefined }),
    ...(own.beforeGuards && { afterGuards: false }),
  };
}

/** Throws if a length that a `windowSeconds` function returned does not suit the policy's `resolutionSeconds`. */
export function assertWindowSuits(fields: PolicyFields, location: string): void {
  const { windowSeconds, resolutionSeconds } = fields;
  if (resolutionSeconds !== undefined && !CONDITIONS.resolutionSeconds[0](fields))
    throw invalid(
      'windowSeconds',
      windowSeconds,
      location,
      `Use at least its resolutionSeconds, ${resolutionSeconds}.`,
    );
  assertLogIsBounded(fields, location);
}

function assertLogIsBounded({ resolutionSeconds, windowSeconds }: PolicyFields, location: string): void {
  if (resolutionSeconds === undefined || typeof windowSeconds === 'function') return;
  if (windowSeconds / resolutionSeconds <= MAX_LOG_ENTRIES) return;
  const fix = `A log has at most ${MAX_LOG_ENTRIES} entries, so use at least ${windowSeconds / MAX_LOG_ENTRIES}.`;
  throw invalid('resolutionSeconds', resolutionSeconds, location, fix);
}
