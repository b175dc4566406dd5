import { isTimeZone, PERIODS } from '../../core/calendar.js';
import { invalid } from '../../core/errors.js';
import {
  callback,
  flag,
  listOf,
  oneOf,
  parseOptions,
  type Parser,
  type Parsers,
} from '../../core/options.js';
import { seconds, text, toNumber, wholeNumber, withoutBlanks } from '../../core/options.js';
import { type Computed, MAX_AMOUNT, MAX_REQUESTS, type PolicyFields } from '../../core/policy.js';
import { ALL_STRATEGY_NAMES } from '../../core/strategy.js';
import { ANCHOR } from './anchors.js';

/**
 * One parsed entry from a decorator, a manual check or the `limits` option. It has only the fields that were
 * written.
 */
export interface LimitSpec extends Partial<PolicyFields> {
  name?: string;
  policy?: string;
  inherit?: boolean;
}

const MAX_LIST_LENGTH = 16;
const DAY_MS = 86_400_000;

const AMOUNTS = `Use a whole number from 0 to ${MAX_REQUESTS}, or to ${MAX_AMOUNT} in a fixed window or period.`;

/**
 * Parses a maximum: a whole number, or `Infinity`. `assertMaximumSuits` checks later that the strategy can
 * count it.
 */
export const MAXIMUM: Parser<number> = (value, reject) =>
  toNumber(value) === Infinity ? Infinity : COST(value, () => reject(AMOUNTS));

export const COST: Parser<number> = wholeNumber(0, MAX_AMOUNT);

export const MAX_WAIT_MS: Parser<number> = wholeNumber(0, DAY_MS);

export const TIME_ZONE: Parser<string> = (value, reject) =>
  typeof value === 'string' && isTimeZone(value)
    ? value
    : reject("Use an IANA name, such as 'Europe/Paris' or 'UTC'.");

export const WINDOW_SECONDS: Parser<number> = seconds(0.001);

const blockSeconds: Parser<number | number[]> = (value, reject) => {
  const steps = listOf(seconds(0), MAX_LIST_LENGTH)(value, reject);
  if (steps.length === 1) return steps[0];
  const isList = steps.length > 1 && steps.every((step) => step >= 0.001);
  return isList ? steps : reject('Use a number of seconds, or a list of them above 0, such as [60, 300].');
};

const share: Parser<number> = (value, reject) => {
  const number = toNumber(value);
  return number > 0 && number <= 10
    ? number
    : reject('Use shares of the maximum, above 0 and up to 10: [0.8, 1] means 80% and 100%.');
};

const thresholds: Parser<number[]> = (value, reject) =>
  [...new Set(listOf(share, MAX_LIST_LENGTH)(value, reject))].sort((a, b) => a - b);

function orFunction<T, F = Computed>(parser: Parser<T>): Parser<T | F> {
  return (value, reject) => (typeof value === 'function' ? (value as F) : parser(value, reject));
}

export const POLICY_PARSERS: Parsers<PolicyFields> = {
  maxRequests: orFunction(MAXIMUM),
  windowSeconds: orFunction(WINDOW_SECONDS),
  period: oneOf(PERIODS),
  timeZone: orFunction(TIME_ZONE),
  anchor: orFunction(ANCHOR),
  strategy: oneOf(ALL_STRATEGY_NAMES),
  resolutionSeconds: seconds(0.001),
  leaseSeconds: seconds(0.1),
  keyFunction: callback(),
  showKeys: flag,
  cost: orFunction(COST),
  skip: callback(),
  perRoute: flag,
  count: orFunction(oneOf(['all', 'failures', 'successes'] as const)),
  resetOnSuccess: flag,
  blockSeconds,
  maxWaitMs: MAX_WAIT_MS,
  prefetch: COST,
  thresholds,
  shadow: flag,
  beforeGuards: flag,
  afterGuards: flag,
  onStoreError: oneOf(['local', 'allow', 'deny']),
  message: text,
};

const SPEC_PARSERS: Parsers<LimitSpec> = { ...POLICY_PARSERS, name: text, policy: text, inherit: flag };

export function parsePolicy(input: unknown, location: string): Partial<PolicyFields> {
  return parseOptions(POLICY_PARSERS, withoutBlanks(input, location), location);
}

/** Parses a policy's name, an inline limit, or an array of those, into a list of specs. */
export function parseSpecs(input: unknown, location: string): LimitSpec[] {
  return [input].flat().map((spec) => {
    if (typeof spec === 'string') return { policy: spec };
    if (typeof spec === 'object' && spec !== null)
      return parseOptions(SPEC_PARSERS, withoutBlanks(spec, location), location);
    const fix = "Use a policy's name, an object such as { maxRequests: 5 }, or an array.";
    throw invalid('limit', spec, location, fix);
  });
}
