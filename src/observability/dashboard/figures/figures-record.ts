// Encodes and decodes the records in which processes share their figures through the store.
import { MAX_RECORD_LENGTH, recordText } from '../../../core/records.js';
import type { BlockFigures, TrafficFigures } from './figures.js';

/** The version of a record's format. `decodeRecord` ignores any other, such as a newer release's during a deploy. */
const FORMAT = 1;

/** What one record holds. Each process has one record for its traffic and one for its blocks. */
export type Contents = { readonly traffic: TrafficFigures } | { readonly blocks: BlockFigures };

export interface FiguresRecord {
  readonly process: string;
  readonly traffic?: TrafficFigures;
  readonly blocks?: BlockFigures;
}

/**
 * Encodes a record as text. While that is too long for the store, it calls `contentsOf` again with half the list
 * length.
 */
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
