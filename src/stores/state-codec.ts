import { UnreadableBudgetError } from '../core/errors.js';
import type { BudgetState } from '../core/state.js';
import { LEASE } from '../strategies/concurrency.js';

/** The storage format of a state that has no leases and no strikes. Every release can read it. */
export const FORMAT_VERSION = 1;
/** The storage format of a state with leases or strikes. It is the newest that this release can read. */
export const LATEST_FORMAT_VERSION = 2;
/** How many numbers every serialized state starts with: version, spent, untilMs, blockedUntilMs and credit. */
const HEAD = 5;

/** Returns the format in which to write a state: the oldest that can hold it. */
export function formatOf({ leases, strikes }: BudgetState): number {
  return leases?.length || strikes ? LATEST_FORMAT_VERSION : FORMAT_VERSION;
}

/** Throws an `UnreadableBudgetError` unless this release can read the format `version`. */
export function assertKnownFormat(version: unknown): void {
  if (version === FORMAT_VERSION || version === LATEST_FORMAT_VERSION) return;
  throw new UnreadableBudgetError(
    typeof version === 'number' && version > LATEST_FORMAT_VERSION
      ? `a budget is stored in format ${version}, newer than this release's ${LATEST_FORMAT_VERSION}`
      : 'a stored budget is corrupt: it has no format version',
  );
}

/**
 * Writes a state as a JSON array: version, spent, untilMs, blockedUntilMs and credit, and then the sliding log. Each
 * log entry is its time minus the previous entry's, followed by its negated cost unless that is 1. Format 2 adds,
 * before the log, the count and the end of the strikes, the number of leases, and the leases.
 */
export function serializeState(state: BudgetState): string {
  const { spent, untilMs, blockedUntilMs, credit, log = [], leases = [], strikes } = state;
  const version = formatOf(state);
  let numbers = [version, spent - (log[1] ?? 0), untilMs, blockedUntilMs, credit];
  if (version !== FORMAT_VERSION)
    numbers = numbers.concat(strikes?.count ?? 0, strikes?.untilMs ?? 0, leases.length / LEASE, leases);
  for (let i = 0; i < log.length; i += 2) {
    numbers.push(i === 0 ? log[i] : log[i] - log[i - 2]);
    const cost = (i + 2 < log.length ? log[i + 3] : spent) - log[i + 1];
    if (cost !== 1) numbers.push(-cost);
  }
  return JSON.stringify(numbers);
}

/** Reads what `serializeState` wrote, or throws an `UnreadableBudgetError`. */
export function parseState(text: string): BudgetState {
  const numbers = parseArray(text);
  assertKnownFormat(numbers[0]);
  if (!numbers.every(Number.isSafeInteger)) throw corrupt();
  assertCounts(numbers, 1, HEAD);
  const state: BudgetState = {
    spent: numbers[1],
    untilMs: numbers[2],
    blockedUntilMs: numbers[3],
    credit: numbers[4],
    log: undefined,
  };
  const logStart = numbers[0] === FORMAT_VERSION ? HEAD : parseFormat2(numbers, state);
  if (logStart < numbers.length) state.log = parseLog(numbers, logStart, state.spent);
  return state;
}

/** Reads the strikes and leases into `state`, and returns the index in `numbers` at which the log starts. */
function parseFormat2(numbers: readonly number[], state: BudgetState): number {
  const leasesStart = HEAD + 3;
  assertCounts(numbers, HEAD, leasesStart);
  const [strikeCount, strikesUntilMs, leaseCount] = numbers.slice(HEAD, leasesStart);
  const end = leasesStart + leaseCount * LEASE;
  assertCounts(numbers, leasesStart, end);
  if (strikeCount > 0) state.strikes = { count: strikeCount, untilMs: strikesUntilMs };
  if (leaseCount > 0) state.leases = numbers.slice(leasesStart, end);
  return end;
}

function assertCounts(numbers: readonly number[], start: number, end: number): void {
  for (let i = start; i < end; i++) if (!(numbers[i] >= 0)) throw corrupt();
}

function parseLog(numbers: readonly number[], start: number, spent: number): number[] {
  const log: number[] = [];
  let total = 0;
  for (let i = start, lapsesAtMs = 0; i < numbers.length; i++) {
    if (numbers[i] <= 0) throw corrupt();
    log.push((lapsesAtMs += numbers[i]), total);
    total += i + 1 < numbers.length && numbers[i + 1] < 0 ? -numbers[++i] : 1;
  }
  if (total !== spent) throw corrupt();
  return log;
}

function parseArray(text: string): number[] {
  try {
    const value: unknown = JSON.parse(text);
    if (Array.isArray(value)) return value;
  } catch (cause) {
    throw corrupt(cause);
  }
  throw corrupt();
}

function corrupt(cause?: unknown): Error {
  return new UnreadableBudgetError('a stored budget is corrupt: it is not a list of counts and times', {
    cause,
  });
}
