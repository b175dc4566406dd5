// How figures are kept in a store's records.
import { MAX_RECORD_LENGTH, recordText } from '../../../core/records.js';
import type { BlockFigures, TrafficFigures } from './figures.js';

/** A process passes over a record in any other format, as one of a newer release during a deploy. */
const FORMAT = 1;

/** A process has one record of each kind. */
export type Contents = { readonly traffic: TrafficFigures } | { readonly blocks: BlockFigures };

export interface FiguresRecord {
  readonly process: string;
  readonly traffic?: TrafficFigures;
  readonly blocks?: BlockFigures;
}

/** `contentsOf` is asked for ever shorter lists, until they fit in a record. */
export function encodeRecord(
  process: string,
  longestList: number,
  contentsOf: (longestList: number) => Contents,
): string {
  const text = recordText({ format: FORMAT, process, ...contentsOf(longestList) });
  return text.length <= MAX_RECORD_LENGTH ? text : encodeRecord(process, longestList >> 1, contentsOf);
}

export function decodeRecord(text: string): FiguresRecord | undefined {
  try {
    const record = JSON.parse(text) as FiguresRecord & { format: unknown };
    return record.format === FORMAT ? record : undefined;
  } catch {
    return undefined;
  }
}
