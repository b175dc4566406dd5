// These functions make sure that only one process fires each threshold. They keep two kinds of small helper
// budget in the store, beside the real one:
// - The *round* holds a random number until the real budget's window ends. A `reset` clears it.
// - A *marker* has room for one unit, and the process that spends that unit fires the threshold. Its scope
//   includes the round's number, the maximum and the share, so a new window, a reset or a new maximum each lead
//   to an unspent marker. It also includes how often that maximum has come back.
import { randomInt } from 'node:crypto';
import { budgetDigest } from '../../core/digest.js';
import { MAX_REQUESTS } from '../../core/policy.js';
import type { Outcome } from '../../core/store.js';
import { periodEndMs } from '../../strategies/periods.js';
import { createCharge, type LimitCharge } from '../charges/charge.js';
import type { Ledger } from '../ledger/ledger.js';

/**
 * The outcomes of one atomic peek at a budget and at its round, the helper budget that identifies its current
 * window.
 */
export interface Reading {
  readonly nowMs: number;
  readonly budget: Outcome;
  readonly round: Outcome;
}

/** The result of `claimShares`, which tries to win the right to fire each of some thresholds. */
export interface Claims {
  /** The thresholds whose markers this process spent first, and which it must therefore fire. */
  readonly won: readonly number[];
  /** Whether the store answered for every threshold, so that each was won either here or by another process. */
  readonly isComplete: boolean;
  /** When the markers expire, after which the thresholds can fire again. */
  readonly untilMs: number;
}

const UNANSWERED: Claims = { won: [], isComplete: false, untilMs: 0 };

/** Peeks at a budget and at its round in one command. Returns undefined if the store did not answer. */
export async function readBudget(ledger: Ledger, charge: LimitCharge): Promise<Reading | undefined> {
  const { degraded, nowMs, outcomes } = await ledger.peek([{ ...charge, cost: 0 }, roundOf(charge, 0)]);
  return degraded ? undefined : { nowMs, budget: outcomes[0], round: outcomes[1] };
}

/**
 * Tries to spend the one-unit marker budget of each threshold in `due`. Only the first process succeeds, and
 * so only it fires that threshold. `endMs` is when the budget's period ends, or 0 if that is not known.
 */
export async function claimShares(
  ledger: Ledger,
  budget: LimitCharge,
  due: readonly { share: number; repeats: number }[],
  reading: Reading,
  endMs: number,
): Promise<Claims> {
  const charge = endingAt(budget, endMs, reading.nowMs);
  const round =
    roundNumberOf(reading.round) > 0 ? reading.round : await startRound(ledger, charge, reading.nowMs);
  if (!round) return UNANSWERED;
  const markers = due.map(({ share, repeats }) =>
    helperCharge(charge, [roundNumberOf(round), charge.limit, share, repeats], 1, 1),
  );
  const decisions = await Promise.all(markers.map(async (marker) => ledger.consume([marker])));
  return {
    // Ignore a marker that was spent after the window ended. Markers are empty again by then, so another
    // process may already have fired that threshold.
    won: due
      .filter((_, i) => decisions[i].allowed && decisions[i].nowMs < round.risesAtMs)
      .map(({ share }) => share),
    isComplete: decisions.every(({ degraded }) => !degraded),
    untilMs: round.risesAtMs,
  };
}

/**
 * Resets the budget's round, so that all its thresholds can fire again. It rejects if the store does not
 * confirm that.
 */
export function endRound(ledger: Ledger, charge: LimitCharge): Promise<void> {
  return ledger.adjust('reset', [roundOf(charge, 0)]);
}

/**
 * Stores a random number for the current window, by spending it from the round's budget, and returns the
 * outcome that holds the stored number. Every process spends more than half of that budget's maximum, so only
 * the first succeeds, and the others read its number. Returns undefined if the store did not answer, or the
 * window has ended.
 */
async function startRound(
  ledger: Ledger,
  charge: LimitCharge,
  readAtMs: number,
): Promise<Outcome | undefined> {
  const candidate = roundOf(charge, randomInt(MAX_REQUESTS / 2, MAX_REQUESTS) + 1);
  const { authority, outcomes, nowMs } = await ledger.consume([candidate]);
  // If a new window has begun since the budget was read, this number belongs to the new window and must not be
  // used.
  const isSameWindow = windowOf(charge, nowMs) === windowOf(charge, readAtMs);
  return authority === 'store' && isSameWindow ? outcomes[0] : undefined;
}

function windowOf({ periodsMs, windowMs }: LimitCharge, timeMs: number): number {
  return periodsMs ? periodEndMs(periodsMs, timeMs) : Math.floor(timeMs / windowMs);
}

function roundNumberOf(round: Outcome): number {
  return MAX_REQUESTS - round.remaining;
}

function roundOf(charge: LimitCharge, cost: number): LimitCharge {
  return helperCharge(charge, [], MAX_REQUESTS, cost);
}

/**
 * Builds a charge on a helper budget (a round or a marker), which is a fixed window as long as the real
 * budget's. Its client is the real budget's digest, because the dashboard may know only that. It has
 * `onStoreError: 'deny'`, so that a marker is never spent during an outage and written back later.
 */
function helperCharge(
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

/**
 * Returns the charge with its period boundaries shifted so that the current period ends at `endMs`. After a
 * change of anchor or time zone, the stored period can end between boundaries, and the small budgets that
 * record which thresholds have fired must end with it.
 */
function endingAt(charge: LimitCharge, endMs: number, nowMs: number): LimitCharge {
  if (!charge.periodsMs || endMs <= nowMs || endMs === periodEndMs(charge.periodsMs, nowMs)) return charge;
  const lengthMs = Math.max(charge.windowMs, endMs - nowMs);
  return { ...charge, periodsMs: [-2, -1, 0, 1].map((count) => endMs + count * lengthMs) };
}
