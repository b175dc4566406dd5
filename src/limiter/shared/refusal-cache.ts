import type { Outcome, StoreResult } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import type { LimitCharge } from '../charges/charge.js';
import type { LimitCommand } from '../ledger/command.js';
import type { LastKnown } from './last-known.js';
import type { LocalBudget, RememberedRefusal, Terms } from './local-budget.js';
import type { LocalBudgets } from './local-budgets.js';

/**
 * The longest that a refusal is repeated, which bounds how long a refund or reset by another process can go
 * unnoticed.
 */
const MAX_AGE_MS = 1000;
const MAX_BUDGETS = 10_000;
const MAX_REFUSALS_PER_BUDGET = 8;

/**
 * Caches the shared store's refusals for a short time, so that a flood from a refused client does not reach the
 * store.
 */
export class RefusalCache {
  private readonly holders = new Set<LocalBudget>();

  constructor(
    private readonly budgets: LocalBudgets,
    private readonly lastKnown: LastKnown,
  ) {}

  /**
   * Returns the cached answer for each charge, if every charge has one and at least one is a refusal. The
   * caller must pass them to `replay`, which checks that they are still fresh.
   */
  recall(charges: readonly LimitCharge[]): RememberedRefusal[] | undefined {
    if (this.holders.size === 0) return undefined;
    const found = [];
    for (const charge of charges) {
      const match = this.budgets.find(charge)?.refusals?.find((old) => hasSameTerms(old, charge));
      if (!match) return undefined;
      found.push(match);
    }
    return found.some(({ shadow, outcome }) => !outcome.fits && !shadow) ? found : undefined;
  }

  /**
   * Caches the outcomes of a refused command, or clears the cache for the budgets of an admitted one. It does
   * not cache a budget that has changed since `version`, the version of `LastKnown` when the command was sent.
   */
  learn(charges: readonly LimitCharge[], result: StoreResult, askedAtMs: number, version: number): void {
    const { outcomes, nowMs } = result;
    let isRefused = false;
    for (let i = 0; i < charges.length; i++) isRefused ||= !outcomes[i].fits && !charges[i].shadow;
    if (!isRefused && this.holders.size === 0) return;
    charges.forEach((charge, i) => {
      if (isRefused && !this.lastKnown.hasChangedSince(version, charge))
        this.remember(charge, outcomes[i], nowMs, askedAtMs);
      else this.forget(this.budgets.find(charge));
    });
  }

  private remember(charge: LimitCharge, outcome: Outcome, decidedAtMs: number, askedAtMs: number): void {
    if (this.holders.size >= MAX_BUDGETS) this.holders.forEach((budget) => this.forget(budget));
    const budget = this.budgets.findOrAdd(charge);
    const changesAtMs = Math.min(outcome.risesAtMs || Infinity, outcome.retryAtMs || Infinity);
    // If this refusal may have started a block, drop the cached answers for other costs that do not reflect
    // that block.
    const mayBlock = charge.blockMs > 0 && !outcome.fits;
    const others = (budget.refusals ?? []).filter(
      (old) => !hasSameTerms(old, charge) && (!mayBlock || holdsInBlock(old.outcome, outcome.risesAtMs)),
    );
    const { limit, cost, blockMs, shadow } = charge;
    const times = { decidedAtMs, changesAtMs, askedAtMs, answeredAtMs: performance.now() };
    const latest = { limit, cost, blockMs, shadow, outcome, ...times };
    // Do not cache a refusal that can change at an unknown time. A cost that can never fit starts a new block
    // once the last one is forgotten, and a concurrency place is freed whenever some work ends.
    const isUnpredictable = (mayBlock && changesAtMs === Infinity) || (takesPlace(charge) && !outcome.fits);
    budget.refusals = isUnpredictable ? others : [latest, ...others].slice(0, MAX_REFUSALS_PER_BUDGET);
    this.holders.add(budget);
  }

  forget(budget: LocalBudget | undefined): void {
    if (budget && this.holders.delete(budget))
      this.budgets.change(budget, () => (budget.refusals = undefined));
  }
}

/**
 * Rebuilds the store's result from cached answers, with an estimate of the store's current time. Returns
 * undefined if any answer is older than `MAX_AGE_MS`, or may have changed with time.
 */
export function replay(
  remembered: readonly RememberedRefusal[],
  command: LimitCommand,
): StoreResult | undefined {
  const realMs = performance.now();
  let nowMs = 0;
  for (const { decidedAtMs, changesAtMs, askedAtMs, answeredAtMs } of remembered) {
    // The store decided at some moment between `askedAtMs` and `answeredAtMs`, so its time now is between two
    // bounds. Use `latestMs` to decide whether the answer has expired, and report `earliestMs`, so that the
    // client's wait is never too short.
    const earliestMs = command.nowMs ?? decidedAtMs + Math.floor(realMs - answeredAtMs);
    const latestMs = command.nowMs ?? decidedAtMs + Math.ceil(realMs - askedAtMs);
    const ageMs = Math.max(realMs - askedAtMs, latestMs - decidedAtMs);
    if (ageMs >= MAX_AGE_MS || earliestMs < decidedAtMs || latestMs >= changesAtMs) return undefined;
    nowMs = Math.max(nowMs, earliestMs);
  }
  return { nowMs, outcomes: remembered.map(({ outcome }) => outcome) };
}

/**
 * Whether this outcome already reflects a block that ends at `endMs`, and so is still correct during that
 * block.
 */
function holdsInBlock({ remaining, risesAtMs, retryAtMs }: Outcome, endMs: number): boolean {
  return remaining === 0 && risesAtMs === endMs && retryAtMs >= endMs;
}

function hasSameTerms(a: Terms, b: Terms): boolean {
  return a.limit === b.limit && a.cost === b.cost && a.blockMs === b.blockMs && a.shadow === b.shadow;
}
