import { likelyMilliseconds } from '../../limiter/mistakes/misread-settings.js';
import { RateLimitExceededException } from '../exceptions.js';
import { caughtBy, filtersOn } from '../internals/bound-filters.js';
import { type CheckedApp, decoratorTargetsOf, writtenInApp } from './checked-app.js';

/** The token of `ThrottlerModule`'s options. */
const THROTTLER_OPTIONS = 'THROTTLER:MODULE_OPTIONS';

/** For each decorator of @nestjs/throttler, the prefix of the metadata keys that it sets, and our equivalent. */
const DECORATORS = [
  { theirs: '@Throttle()', keyPrefix: 'THROTTLER:LIMIT', ours: '@RateLimit()' },
  { theirs: '@SkipThrottle()', keyPrefix: 'THROTTLER:SKIP', ours: '@SkipRateLimit()' },
];

/**
 * Warns of @nestjs/throttler's decorators and filters that remain after its module was removed. If the app shows any
 * sign of that package, it also warns of durations that look like throttler's milliseconds.
 */
export function throttlerLeftovers(app: CheckedApp): string[] {
  const hasModule = app.discovery.getProviders().some(({ token }) => token === THROTTLER_OPTIONS);
  const leftovers = hasModule ? [] : [...leftoverDecorators(app), ...leftoverFilters(app)];
  return hasModule || leftovers.length > 0 ? [...leftovers, ...likelyMilliseconds(writtenInApp(app))] : [];
}

function leftoverDecorators(app: CheckedApp): string[] {
  return decoratorTargetsOf(app).flatMap(([target, owner]) => {
    const keys: unknown[] = Reflect.getMetadataKeys(target);
    return DECORATORS.filter(({ keyPrefix }) =>
      keys.some((key) => typeof key === 'string' && key.startsWith(keyPrefix)),
    ).map(
      ({ theirs, ours }) =>
        `${theirs} on ${owner} has no effect, because the app has no ThrottlerModule. Replace it with ${ours}.`,
    );
  });
}

function leftoverFilters(app: CheckedApp): string[] {
  // Do not warn if the app has an `exceptionFactory`, which may create a ThrottlerException for its old filter.
  if (app.settings.exceptionFactory) return [];
  const filters: unknown[] = [
    ...app.config.getGlobalFilters(),
    ...app.config.getGlobalRequestFilters().map(({ metatype }) => metatype),
    ...decoratorTargetsOf(app).flatMap(([target]) => filtersOn(target)),
  ];
  return filters
    .map((filter): { name: string } => (typeof filter === 'function' ? filter : Object(filter).constructor))
    .filter(catchesOnlyThrottler)
    .map(
      ({ name }) =>
        `@Catch(ThrottlerException) on ${name} catches no refusal, because the app has no ThrottlerModule. ` +
        'Replace it with @Catch(RateLimitExceededException).',
    );
}

/**
 * Whether a filter catches `ThrottlerException` but not our refusals. It compares by name, as throttler may be absent.
 */
function catchesOnlyThrottler(filterType: object): boolean {
  const caught = caughtBy(filterType);
  const ours: object = RateLimitExceededException.prototype;
  return (
    caught.some(({ name }) => name === 'ThrottlerException') &&
    !caught.some((type) => type === RateLimitExceededException || ours instanceof type)
  );
}
