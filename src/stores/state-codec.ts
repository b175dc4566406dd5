import { UnreadableBudgetError } from '../core/errors.js';
import type { BudgetState } from '../core/state.js';

/** The version of what the shared stores write. A release reads every version up to its own. */
export const FORMAT_VERSION = 1;

/** Refuses a stored value that this release does not know how to read. */
export function assertKnownFormat(version: unknown): void {
  if (version === FORMAT_VERSION) return;
  throw new UnreadableBudgetError(
    typeof version === 'number' && version > FORMAT_VERSION
      ? `a budget is stored in format ${version}, newer than this release's ${FORMAT_VERSION}`
      : 'a stored budget is corrupt: it has no format version',
  );
}

/**
 * A state as text: a JSON array of version, spent, untilMs, blockedUntilMs and credit, then the sliding
 * log. Each entry is the distance of its time from the one before, and minus its cost unless that is 1.
 */
export function serializeState({ spent, untilMs, blockedUntilMs, credit, log = [] }: BudgetState): string {
  const numbers = [FORMAT_VERSION, spent - (log[1] ?? 0), untilMs, blockedUntilMs, credit];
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
  if (numbers.length < 5 || !numbers.every(Number.isSafeInteger)) throw corrupt();
  const [, spent, untilMs, blockedUntilMs, credit] = numbers;
  if (Math.min(spent, untilMs, blockedUntilMs, credit) < 0) throw corrupt();

  const log: number[] = [];
  let total = 0;
  for (let i = 5, lapsesAtMs = 0; i < numbers.length; i++) {
    if (numbers[i] <= 0) throw corrupt();
    log.push((lapsesAtMs += numbers[i]), total);
    total += i + 1 < numbers.length && numbers[i + 1] < 0 ? -numbers[++i] : 1;
  }
  if (log.length > 0 && total !== spent) throw corrupt();
  return { spent, untilMs, blockedUntilMs, credit, log: log.length > 0 ? log : undefined };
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
