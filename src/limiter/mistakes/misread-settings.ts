import { toNumber } from '../../core/options.js';
import { isImplausibleTime, NO_UNIX_TIME } from '../policies/anchors.js';
import type { LimiterSettings } from '../settings.js';

/**
 * Valid options as the user wrote them (an object, a policy's name, or an array of those), and where they were
 * written.
 */
export type Written = readonly [options: unknown, location: string];

/**
 * Returns a text that says how an option's value is misread and what to write instead, or undefined if it looks
 * right.
 */
type Check = (option: string, value: unknown) => string | undefined;

const DURATIONS = ['windowSeconds', 'blockSeconds', 'leaseSeconds', 'resolutionSeconds'];
const NUMBERS = [...DURATIONS, 'maxRequests', 'cost', 'maxWaitMs', 'maxKeys', 'storeTimeoutMs'];

/** The three-letter time zone names that are not ambiguous, and so get no warning. */
const CLEAR_ZONES = ['UTC', 'UCT', 'GMT', 'CET', 'EET', 'MET', 'WET', 'HST', 'JST', 'PRC', 'ROC', 'ROK'];

const dotBetweenThousands: Check = (option, value) => {
  if (!NUMBERS.includes(option) || !isTextLike(/^[1-9]\d{0,2}\.\d{3}$/, value)) return undefined;
  const read = Number(value);
  return `is read as ${read}, because a dot starts a fraction. Write ${value.trim().replace('.', '')}, or ${read} if you meant that.`;
};

const commaBetweenThousands: Check = (option, value) => {
  if (option !== 'blockSeconds' || !isTextLike(/^[1-9]\d{0,2}(,\d{3})+$/, value)) return undefined;
  const steps = value.split(',').map(Number);
  // Accept a list of round, rising durations, such as '60,300,900'. As one number it would be an unlikely one.
  if (steps[0] % 5 === 0 && steps.every((step, i) => i === 0 || (step % 60 === 0 && step > steps[i - 1])))
    return undefined;
  return (
    `is read as a list of blocks, the first of ${steps[0]} seconds. ` +
    `Write ${toNumber(value)} for one block, or '${steps.join(', ')}' with spaces for a list.`
  );
};

const zoneAbbreviation: Check = (option, value) => {
  if (option !== 'timeZone' || !isTextLike(/^[a-z]{3}$/i, value)) return undefined;
  if (CLEAR_ZONES.includes(value.toUpperCase())) return undefined;
  const { timeZone } = new Intl.DateTimeFormat('en', { timeZone: value }).resolvedOptions();
  return (
    `is read as ${timeZone}, but such an abbreviation can stand for several zones, or leave out summer time. ` +
    "Use an IANA name, such as 'Europe/London' or 'America/New_York'."
  );
};

const digitsAsAnchor: Check = (option, value) =>
  option === 'anchor' && isImplausibleTime(value)
    ? `is read as ${new Date(toNumber(value)).toISOString()}. ${NO_UNIX_TIME}`
    : undefined;

/**
 * Whether a duration was probably written in milliseconds instead of seconds. That is so if it is a multiple of
 * `stepMs`, unless as seconds it is a whole number of hours (or, above 48 hours, of days).
 */
export function looksLikeMilliseconds(seconds: number, stepMs: number = 60_000): boolean {
  const hours = seconds / 3600;
  return seconds % stepMs === 0 && !Number.isInteger(hours <= 48 ? hours : hours / 24);
}

function milliseconds(stepMs?: number): Check {
  return (option, value) => {
    const seconds = toNumber(value);
    if (!DURATIONS.includes(option) || !looksLikeMilliseconds(seconds, stepMs)) return undefined;
    const hours = seconds / 3600;
    const length = hours < 1 ? `${Math.round(hours * 60)} minutes` : `${Math.round(hours)} hours`;
    return `is in seconds, so it is about ${length}. If you meant milliseconds, write ${seconds / 1000}.`;
  };
}

function isTextLike(pattern: RegExp, value: unknown): value is string {
  return typeof value === 'string' && pattern.test(value.trim());
}

/**
 * Returns the top-level options, each policy and the `limits` option as they were written, each with its
 * location.
 */
export function writtenIn({ written, policies, limits, location }: LimiterSettings): Written[] {
  return [
    [written, location],
    ...Object.entries(policies).map(([name, policy]): Written => [policy, `policies.${name} of ${location}`]),
    [limits, `limits of ${location}`],
  ];
}

/** Returns a warning for each value that is valid, but is probably not read as its author meant it. */
export function misreadSettings(written: readonly Written[]): string[] {
  return warningsOf(written, [
    dotBetweenThousands,
    commaBetweenThousands,
    zoneAbbreviation,
    digitsAsAnchor,
    milliseconds(),
  ]);
}

/**
 * Returns a warning for each duration that looks like milliseconds, including small ones such as 1000. It is
 * for an app that is moving from @nestjs/throttler, which counts in milliseconds.
 */
export function likelyMilliseconds(written: readonly Written[]): string[] {
  return warningsOf(written, [milliseconds(1000)]);
}

function warningsOf(written: readonly Written[], checks: readonly Check[]): string[] {
  const warnings: string[] = [];
  for (const [options, location] of written) {
    const fields = [options].flat().flatMap((each) => Object.entries<unknown>(Object(each)));
    for (const [option, values] of fields) {
      for (const value of [values].flat()) {
        const doubt = checks.map((check) => check(option, value)).find(Boolean);
        if (!doubt) continue;
        const shown = typeof value === 'string' ? `'${value.trim()}'` : String(value);
        warnings.push(`${option}: ${shown} in ${location} ${doubt}`);
      }
    }
  }
  return warnings;
}
