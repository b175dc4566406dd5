// Helpers for writing values into a statement's text on PostgreSQL and MySQL, which saves the extra messages of
// parameters. Nothing needs escaping: a key is hex digits, and a state is numbers, commas and brackets.
import type { SqlValue } from '../driver.js';
import type { Engine } from '../engine.js';
import { COLUMNS, hasSoundNumbers, type Row } from '../row.js';
import type { RowGuess } from './dialect.js';

/** An upper bound on the characters that a row takes in a statement, apart from its `state`. */
const ROW_LENGTH = 100;
const STATE_CHARACTERS = /^[\d,[\]-]+$/;

export function literal(value: SqlValue): string {
  return typeof value === 'string' ? `'${value}'` : String(value);
}

export function valuesOf(row: Row): string {
  return COLUMNS.map((column) => literal(row[column])).join();
}

/**
 * Whether these guesses can be written in one statement: each is a single row, none is corrupt, and the text is short
 * enough.
 */
export function fitsOneStatement(
  guesses: readonly RowGuess[],
  { maxRowsLength = Infinity }: Engine,
): boolean {
  let length = 0;
  for (const { assumed = [], next = [] } of guesses) {
    if (assumed.length > 1 || next.length > 1 || !assumed.every(isSafeAsText)) return false;
    length += lengthOf(assumed[0]) + lengthOf(next[0]);
  }
  return length <= maxRowsLength;
}

/** Splits rows into as few lists as fit in one statement each. */
export function statementSized(rows: readonly Row[], { maxRowsLength = Infinity }: Engine): Row[][] {
  const lists: Row[][] = [];
  let length = 0;
  for (const row of rows) {
    length += lengthOf(row);
    if (lists.length === 0 || length > maxRowsLength) {
      lists.push([]);
      length = lengthOf(row);
    }
    lists.at(-1)!.push(row);
  }
  return lists;
}

function isSafeAsText(row: Row): boolean {
  return hasSoundNumbers(row) && (row.state === null || STATE_CHARACTERS.test(row.state));
}

function lengthOf(row: Row | undefined): number {
  return ROW_LENGTH + (row?.state?.length ?? 0);
}
