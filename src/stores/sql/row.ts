import { UnreadableBudgetError } from '../../core/errors.js';
import { toNumber } from '../../core/options.js';
import { type BudgetState, countState, emptyState, expiresAtMs } from '../../core/state.js';
import type { Codec } from '../optimistic/backend.js';
import { assertKnownFormat, FORMAT_VERSION, formatOf, parseState, serializeState } from '../state-codec.js';

/** A row of the rate limit table. Its columns are for reading: the store alone writes them. */
export interface Row {
  /** The digest of a budget's limit and client. Two more digits number a further part of a long `state`. */
  readonly store_key: string;
  readonly format_version: number;
  /** With `until_ms`, the whole budget when `state` is null, so that SQL alone can count a fixed window. */
  readonly spent: number;
  readonly until_ms: number;
  /** A budget that also has a block, a fraction of a token, a log, leases or a huge count, as text. */
  readonly state: string | null;
  /** From this moment on, the row no longer affects any decision. For a period, it also stands for `credit`. */
  readonly purge_at_ms: number;
}

/** The rows of one budget, in order: none if it is missing, and several only for a very long sliding log. */
export type BudgetRows = readonly Row[];

/** The columns that a write can change. */
export const VALUE_COLUMNS = ['format_version', 'spent', 'until_ms', 'state', 'purge_at_ms'] as const;
export const COLUMNS = ['store_key', ...VALUE_COLUMNS] as const;

/** The one text type that an entity can have on every engine holds 65,535 bytes on MySQL. */
const PART_LENGTH = 60_000;
const DIGEST_LENGTH = 32;
/** Twice what the longest sliding log needs. */
const MAX_PARTS = 32;
/** The most that the `spent` column holds. */
export const MAX_INTEGER = 2 ** 31 - 1;
/** `purge_at_ms` is indexed. Rounding it up lets most writes leave the index alone. */
const PURGE_GRAIN_MS = 10_000;
/** What a remembered row takes in memory besides its `state`: the object, its key and its place in a map. */
const ROW_BYTES = 340;

/** Budgets as rows. */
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

/** The row of a budget with nothing spent. It is due for the purge at once. */
export function emptyRow(key: string): Row {
  return plainRow(key, 0, 0);
}

/** The row of a budget that is only a count. */
export function plainRow(key: string, spent: number, untilMs: number): Row {
  return makeRow(key, FORMAT_VERSION, spent, untilMs, null, untilMs);
}

/** The rows that hold a budget: one, unless its sliding log is very long. */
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

  // The purge may take the parts of an expired budget in any order.
  if (continues(rows.at(-1)!) && row.purge_at_ms <= nowMs) return emptyState();
  return parseState(rows.length === 1 ? row.state : rows.map((part) => part.state).join(''));
}

/**
 * A period's `credit` says how long to keep it, so `purge_at_ms` holds it, and the row stays one that SQL alone
 * can count. It is further from the end than a bucket's `credit` or a rounded `purge_at_ms` can be.
 */
function isPeriodCredit(ms: number, untilMs: number): boolean {
  return ms - untilMs >= PURGE_GRAIN_MS;
}

/** Whether the numeric columns hold what the store could have written. */
export function hasSoundNumbers({ format_version, spent, until_ms, purge_at_ms }: Row): boolean {
  return isCount(format_version) && isCount(spent) && isCount(until_ms) && isCount(purge_at_ms);
}

/** For a row whose `state` goes on in others, every key that may hold a part of it. */
export function partKeys(row: Row): string[] | undefined {
  if (!continues(row)) return undefined;
  return Array.from({ length: MAX_PARTS }, (_, index) => partKey(row.store_key, index));
}

export function isFurtherPart({ store_key }: Row): boolean {
  return store_key.length > DIGEST_LENGTH;
}

/** The rows of a budget, without the parts that are left over from when its log was longer. */
export function partsInUse(key: string, rows: readonly Row[]): BudgetRows {
  const parts: Row[] = [];
  do {
    const part = rows.find(({ store_key }) => store_key === partKey(key, parts.length));
    if (!part) break;
    parts.push(part);
  } while (continues(parts.at(-1)!));
  return parts;
}

/** The columns that say what a budget holds. */
export const CONTENT_COLUMNS = 'format_version, spent, until_ms, state';

/** Those columns of a row, as `CONCAT_WS` with a space gives them. */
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

/** A record from a driver as a row. Most drivers give wide numbers as strings. */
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

/** A driver may give text as bytes. */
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
