import { clientDigest } from '../../core/digest.js';
import type { Charge } from '../../core/store.js';

// A cluster divides its keys into slots, and its slots among its nodes. One script call can touch only one slot.

const SLOT_COUNT = 16_384;
const CRC16_POLYNOMIAL = 0x1021;

/** Returns the hash tag for the keys of a charge's client, which keeps all that client's budgets in one slot. */
export function hashTagOf(charge: Charge): string {
  return `{${clientDigest(charge)}}`;
}

/**
 * Returns a key's hash tag: the text between its first `{` and the next `}`, if any. Redis hashes only that to pick a
 * slot.
 */
export function hashTagIn(key: string): string | undefined {
  return /^[^{]*\{([^}]+)\}/.exec(key)?.[1];
}

export function slotOf(key: string): number {
  let crc = 0;
  for (const byte of Buffer.from(hashTagIn(key) ?? key)) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc << 1) ^ (crc & 0x8000 ? CRC16_POLYNOMIAL : 0);
  }
  return crc & (SLOT_COUNT - 1);
}
