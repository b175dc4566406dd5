import { UnreadableBudgetError } from '../../core/errors.js';
import { toNumber } from '../../core/options.js';
import { type BudgetState, countState, emptyState, expiresAtMs } from '../../core/state.js';
import type { Codec } from '../optimistic/backend.js';
import { assertKnownFormat, FORMAT_VERSION, formatOf, parseState, serializeState } from '../state-codec.js';

/** A row of the rate limit table. An app may read these columns, but only the store should write them. */
export interface Row {
  /** The digest of a budget's limit and client. Rows that continue a long `state` add a two-digit part number. */
  readonly store_key: string;
  readonly format_version: number;
  /** When `state` is null, the budget is just this count and `until_ms`, so that plain SQL can increment it. */
  readonly spent: number;
  readonly until_ms: number;
  /**
   * The whole budget as text, if it has a block, a fraction of a token, a log, leases or a huge count. Otherwise null.
   */
  readonly state: string | null;
  /**
   * The time from which the row can be deleted. For a calendar period, this column also stores the state's `credit`.
   */
  readonly purge_at_ms: number;
}

/** The rows of one budget, in order: none if it is missing, and several only for a very long sliding log. */
export type BudgetRows = readonly Row[];

/** The columns that a write can change. */
export const VALUE_COLUMNS = ['format_version', 'spent', 'until_ms', 'state', 'purge_at_ms'] as const;
export const COLUMNS = ['store_key', ...VALUE_COLUMNS] as const;

/**
 * The most characters of `state` in one row. The only text type that TypeORM has on every engine holds 65,535 on MySQL.
 */
const PART_LENGTH = 60_000;
const DIGEST_LENGTH = 32;
/** The most rows for one budget. That is twice what the longest sliding log needs. */
const MAX_PARTS = 32;
/** The most that the `spent` column holds. */
export const MAX_INTEGER = 2 ** 31 - 1;
/** `purge_at_ms` is rounded up to a multiple of this, so that most writes do not have to update its index. */
const PURGE_GRAIN_MS = 10_000;
/** About how many bytes a cached row takes besides its `state`: the object, its key and its map entry. */
const ROW_BYTES = 340;

/** Converts between a budget's state and its rows. */
export const rowCodec: Codec<BudgetRows> = {
  encode(key, state, stored) {
    const rows = toRows(key, state);
    for (let i = 0; i < rows.length; i++) if (!isSameRow(rows[i], stored?.[i] ?? emptyRow(key))) return rows;
    return undefined;
  },
  decode: fromRows,
  purgeAtMs: (rows) => rows[0]?.purge_at_ms ?? 0,
  bytesOf: (rows) => rows.reduce((bytes, { state }) => bytes + (state?.length ?? 0), ROW_BYTES),
};

/** Returns the row of a budget with nothing spent. The purge may delete it at once. */
export function emptyRow(key: string): Row {
  return plainRow(key, 0, 0);
}

/** Returns the row of a budget that is only a count, with no `state` text. */
export function plainRow(key: string, spent: number, untilMs: number): Row {
  return makeRow(key, FORMAT_VERSION, spent, untilMs, null, untilMs);
}

/** Converts a budget into rows: one, unless its sliding log is very long. */
export function toRows(key: string, budget: BudgetState): Row[] {
  const format_version = formatOf(budget);
  const { spent, untilMs, credit } = budget;
  const isOnlyACount =
    format_version === FORMAT_VERSION && budget.blockedUntilMs === 0 && !budget.log?.length;
  if (isOnlyACount && spent <= MAX_INTEGER) {
    if (credit === 0) return [plainRow(key, spent, untilMs)];
    if (isPeriodCredit(credit, untilMs)) return [{ ...plainRow(key, spent, untilMs), purge_at_ms: credit }];
  }
  const text = serializeState(budget);
  const rows: Row[] = [];
  for (let start = 0; start < text.length; start += PART_LENGTH) {
    const part = text.slice(start, start + PART_LENGTH);
    rows.push(makeRow(partKey(key, rows.length), format_version, 0, 0, part, expiresAtMs(budget)));
  }
  return rows;
}

/** Reads what `toRows` wrote, or throws an `UnreadableBudgetError`. */
function fromRows(rows: BudgetRows, nowMs: number): BudgetState {
  const row = rows[0];
  if (!row) return emptyState();
  assertKnownFormat(row.format_version);
  if (!hasSoundNumbers(row)) throw outOfRange();
  if (row.state === null) {
    const state = countState(row.spent, row.until_ms);
    if (isPeriodCredit(row.purge_at_ms, row.until_ms)) state.credit = row.purge_at_ms;
    return state;
  }

  // An expired budget whose later parts are missing is empty, not corrupt: the purge deletes parts in any order.
  if (continues(rows.at(-1)!) && row.purge_at_ms <= nowMs) return emptyState();
  return parseState(rows.length === 1 ? row.state : rows.map((part) => part.state).join(''));
}

/**
 * Whether `ms` is a calendar period's `credit`, the time until which to keep it. That is stored in `purge_at_ms`, so
 * that the row stays a plain count. It lies further past `untilMs` than a bucket's `credit` or any rounding can.
 */
function isPeriodCredit(ms: number, untilMs: number): boolean {
  return ms - untilMs >= PURGE_GRAIN_MS;
}

/** Whether every numeric column holds a safe integer of 0 or more, as the store would have written. */
export function hasSoundNumbers({ format_version, spent, until_ms, purge_at_ms }: Row): boolean {
  return isCount(format_version) && isCount(spent) && isCount(until_ms) && isCount(purge_at_ms);
}

/** If a row's `state` continues in further rows, returns all the keys that its parts could have. */
export function partKeys(row: Row): string[] | undefined {
  if (!continues(row)) return undefined;
  return Array.from({ length: MAX_PARTS }, (_, index) => partKey(row.store_key, index));
}

export function isFurtherPart({ store_key }: Row): boolean {
  return store_key.length > DIGEST_LENGTH;
}

/** Returns a budget's rows in order, without any parts that are left over from when its log was longer. */
export function partsInUse(key: string, rows: readonly Row[]): BudgetRows {
  const parts: Row[] = [];
  do {
    const part = rows.find(({ store_key }) => store_key === partKey(key, parts.length));
    if (!part) break;
    parts.push(part);
  } while (continues(parts.at(-1)!));
  return parts;
}

/** The columns that are compared to tell whether a budget has changed. */
export const CONTENT_COLUMNS = 'format_version, spent, until_ms, state';

/** Joins a row's `CONTENT_COLUMNS` into the same text that SQL's `CONCAT_WS(' ', ...)` gives. */
export function contentOf({ format_version, spent, until_ms, state }: Row): string {
  return `${format_version} ${spent} ${until_ms}${state === null ? '' : ` ${state}`}`;
}

function isSameRow(a: Row, b: Row): boolean {
  return (
    a.spent === b.spent &&
    a.state === b.state &&
    a.until_ms === b.until_ms &&
    a.purge_at_ms === b.purge_at_ms &&
    a.format_version === b.format_version
  );
}

/** Converts a driver's result row into a `Row`. Most drivers return large numbers as strings. */
export function parseRow(rawRow: Readonly<Record<string, unknown>>): Row {
  return {
    store_key: String(rawRow.store_key),
    format_version: parseNumber(rawRow.format_version),
    spent: parseNumber(rawRow.spent),
    until_ms: parseNumber(rawRow.until_ms),
    state: parseText(rawRow.state),
    purge_at_ms: parseNumber(rawRow.purge_at_ms),
  };
}

function makeRow(
  key: string,
  format_version: number,
  spent: number,
  untilMs: number,
  state: string | null,
  endMs: number,
): Row {
  const purge_at_ms = Math.ceil(endMs / PURGE_GRAIN_MS) * PURGE_GRAIN_MS;
  return { store_key: key, format_version, spent, until_ms: untilMs, state, purge_at_ms };
}

function partKey(key: string, index: number): string {
  return index === 0 ? key : key + String(index).padStart(2, '0');
}

function continues({ state }: Row): boolean {
  return state !== null && state.length >= PART_LENGTH && !state.endsWith(']');
}

function isCount(value: number): boolean {
  return Number.isSafeInteger(value) && value >= 0;
}

/** Converts a text column's value to a string or null. Some drivers return text as bytes. */
export function parseText(value: unknown): string | null {
  if (value === null) return null;
  return ArrayBuffer.isView(value) ? Buffer.from(value as Uint8Array).toString() : String(value);
}

function parseNumber(value: unknown): number {
  return toNumber(typeof value === 'number' ? value : String(value));
}

function outOfRange(): Error {
  return new UnreadableBudgetError('a stored budget is corrupt: a count or time in its row is out of range');
}
