// The statements that put a holder's mark on a document, and take it off.
import type { Update } from './client.js';
import { BLANK, deleteAtFor } from './document.js';

/** A mark, which keeps other writers from a document. Times are by the server's clock. */
export interface Hold {
  readonly holder: string;
  readonly heldAtMs: number;
  readonly heldUntilMs: number;
}

/** A claim to be the next holder. A document keeps the oldest, for as long as its process renews it. */
export interface Claim {
  readonly claimedAtMs: number;
  readonly claimedUntilMs: number;
}

/** Ends the hold on a document, as part of an update. */
export const RELEASE: object = { $unset: { holder: '', heldAtMs: '', heldUntilMs: '' } };

/** Marks a document, and fails if another process holds it or has waited for it since before `sinceMs`. */
export function holdIfFree(_id: string, hold: Hold, sinceMs: number, nowMs: number): Update {
  const isFree = { heldUntilMs: { $not: { $gt: nowMs } }, ...hasNoOlderClaim(sinceMs, nowMs) };
  const update = {
    $set: hold,
    $unset: { claimedAtMs: '', claimedUntilMs: '' },
    $max: { deleteAt: deleteAtFor(hold.heldUntilMs) },
    $setOnInsert: BLANK,
  };
  return { filter: { _id, $or: [isFree, { holder: hold.holder }] }, update, upsert: true };
}

/** Leaves the claim on a document, unless that has an older one. */
export function claimIfOldest(_id: string, claim: Claim, nowMs: number): Update {
  return { filter: { _id, ...hasNoOlderClaim(claim.claimedAtMs, nowMs) }, update: { $set: claim } };
}

/** `claimIfOldest` and `markIfFree` in one update of a document that exists. It never fails. */
export function holdOrClaim(hold: Hold, claim: Claim, nowMs: number): object[] {
  const hasOlderClaim = {
    $and: [{ $lt: ['$claimedAtMs', claim.claimedAtMs] }, { $gt: ['$claimedUntilMs', nowMs] }],
  };
  const isHeld = { $and: [{ $gt: ['$heldUntilMs', nowMs] }, { $ne: ['$holder', hold.holder] }] };
  const taken = {
    ...hold,
    claimedUntilMs: 0,
    deleteAt: { $max: ['$deleteAt', deleteAtFor(hold.heldUntilMs)] },
  };
  const change = { $cond: [hasOlderClaim, {}, { $cond: [isHeld, claim, taken] }] };
  return [{ $replaceWith: { $mergeObjects: ['$$ROOT', change] } }];
}

function hasNoOlderClaim(sinceMs: number, nowMs: number): object {
  return { $or: [{ claimedAtMs: { $not: { $lt: sinceMs } } }, { claimedUntilMs: { $lte: nowMs } }] };
}
