// The store decides which node fires a threshold, by two kinds of small budget beside the real one:
//
// - The *round* holds a random number for as long as the budget's window lasts. A `reset` clears it.
// - A *marker* has room for one unit, and the node that spends it fires. Its scope has the round's number, the
//   maximum and the share, so a new window, a reset or a new maximum each bring a fresh marker.
import { randomInt } from 'node:crypto';
import { budgetDigest } from '../../core/digest.js';
import { MAX_REQUESTS } from '../../core/policy.js';
import type { Outcome } from '../../core/store.js';
import { periodEndMs } from '../../strategies/periods.js';
import { createCharge, type LimitCharge } from '../charges/charge.js';
import type { Ledger } from '../ledger/ledger.js';

/** A budget and its round, as the store had them at one moment. */
export interface Reading {
  readonly nowMs: number;
  readonly budget: Outcome;
  readonly round: Outcome;
}

/** What came of claiming some shares. Every one of them has now fired, here or elsewhere. */
export interface Claims {
  /** The shares that this node must fire. */
  readonly won: readonly number[];
  /** Whether the store answered for all of them. */
  readonly isComplete: boolean;
  /** When the markers lapse. */
  readonly untilMs: number;
}

const UNANSWERED: Claims = { won: [], isComplete: false, untilMs: 0 };

/** Reads a budget together with its round. Undefined if the store did not answer. */
export async function readBudget(ledger: Ledger, charge: LimitCharge): Promise<Reading | undefined> {
  const { degraded, nowMs, outcomes } = await ledger.peek([{ ...charge, cost: 0 }, roundOf(charge, 0)]);
  return degraded ? undefined : { nowMs, budget: outcomes[0], round: outcomes[1] };
}

/** Spends the marker of each share. `endMs` is when the budget's period ends, or 0 if that is not known. */
export async function claimShares(
  ledger: Ledger,
  budget: LimitCharge,
  shares: readonly number[],
  reading: Reading,
  endMs: number,
): Promise<Claims> {
  const charge = endingAt(budget, endMs, reading.nowMs);
  const round = numberOf(reading.round) > 0 ? reading.round : await startRound(ledger, charge, reading.nowMs);
  if (!round) return UNANSWERED;
  const markers = shares.map((share) => besideBudget(charge, [numberOf(round), charge.limit, share], 1, 1));
  const decisions = await Promise.all(markers.map(async (marker) => ledger.consume([marker])));
  return {
    // After the round has ended, every marker is free again, and winning one means nothing.
    won: shares.filter((_, i) => decisions[i].allowed && decisions[i].nowMs < round.risesAtMs),
    isComplete: decisions.every(({ degraded }) => !degraded),
    untilMs: round.risesAtMs,
  };
}

/** Makes every threshold of the budget able to fire again. It rejects if the store does not confirm that. */
export function endRound(ledger: Ledger, charge: LimitCharge): Promise<void> {
  return ledger.adjust('reset', [roundOf(charge, 0)]);
}

/** Each node proposes a number above half the round's maximum, so only the first fits, and all learn that one. */
async function startRound(
  ledger: Ledger,
  charge: LimitCharge,
  readAtMs: number,
): Promise<Outcome | undefined> {
  const proposal = roundOf(charge, randomInt(MAX_REQUESTS / 2, MAX_REQUESTS) + 1);
  const { authority, outcomes, nowMs } = await ledger.consume([proposal]);
  // If the window has turned since the budget was read, this is the next window's round.
  const isSameWindow = windowOf(charge, nowMs) === windowOf(charge, readAtMs);
  return authority === 'store' && isSameWindow ? outcomes[0] : undefined;
}

function windowOf({ periodsMs, windowMs }: LimitCharge, timeMs: number): number {
  return periodsMs ? periodEndMs(periodsMs, timeMs) : Math.floor(timeMs / windowMs);
}

function numberOf(round: Outcome): number {
  return MAX_REQUESTS - round.remaining;
}

function roundOf(charge: LimitCharge, cost: number): LimitCharge {
  return besideBudget(charge, [], MAX_REQUESTS, cost);
}

/**
 * A fixed window as long as the budget's. Its client is the budget's digest, which the dashboard has even for a
 * key that it never saw. Under `'deny'` nothing is spent in an outage, so no write-back can use up a marker.
 */
function besideBudget(
  charge: LimitCharge,
  name: readonly number[],
  limit: number,
  cost: number,
): LimitCharge {
  const { policy, windowMs, periodsMs, schedule } = charge;
  const plain = {
    scope: JSON.stringify(['threshold', ...name]),
    strategy: 'fixedWindow',
    onStoreError: 'deny',
    windowMs,
    blockMs: 0,
    prefetch: 0,
    thresholds: [],
    shadow: false,
    showKeys: false,
    scopedByMaximum: false,
  } as const;
  const beside = createCharge({ ...policy, ...plain }, budgetDigest(charge), limit, cost);
  return periodsMs ? { ...beside, periodsMs, schedule } : beside;
}

/** After a change of anchor or zone, a period need not end at the next boundary. Its round must end with it. */
function endingAt(charge: LimitCharge, endMs: number, nowMs: number): LimitCharge {
  if (!charge.periodsMs || endMs <= nowMs || endMs === periodEndMs(charge.periodsMs, nowMs)) return charge;
  const lengthMs = Math.max(charge.windowMs, endMs - nowMs);
  return { ...charge, periodsMs: [-2, -1, 0, 1].map((count) => endMs + count * lengthMs) };
}
