// The MongoDB updates that take, claim and release a hold, which is a lock on one document.
import type { Update } from './client.js';
import { BLANK, deleteAtFor } from './document.js';

/** The fields that lock a document against other writers. Their times are by the server's clock. */
export interface Hold {
  readonly holder: string;
  readonly heldAtMs: number;
  readonly heldUntilMs: number;
}

/**
 * A waiting process's claim to be the next holder. A document keeps the oldest claim, for as long as that is renewed.
 */
export interface Claim {
  readonly claimedAtMs: number;
  readonly claimedUntilMs: number;
}

/** The part of an update that ends the hold on a document. */
export const RELEASE: object = { $unset: { holder: '', heldAtMs: '', heldUntilMs: '' } };

/** Returns an update that takes the hold. It fails if another process has it, or has a claim from before `sinceMs`. */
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

/** Returns an update that puts the claim on a document, unless that already has an older one. */
export function claimIfOldest(_id: string, claim: Claim, nowMs: number): Update {
  return { filter: { _id, ...hasNoOlderClaim(claim.claimedAtMs, nowMs) }, update: { $set: claim } };
}

/**
 * Returns an update pipeline for an existing document that takes the hold if it is free, or else leaves the claim. It
 * does nothing if there is an older claim, and never fails.
 */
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
