import { bindingOf, type LimitStatus, type RateLimitDecision } from '../../core/decision.js';
import { DEFAULT_POLICY } from '../../core/policy.js';
import type { Charge, Outcome, StoreResult } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import { budgetKey, canNeverFit, type LimitCharge } from './charge.js';
import { Receipt } from './receipt.js';
import { windowMsAt } from './schedule.js';

/**
 * Where a decision came from: the configured store (`store`), this process's memory of the store's earlier
 * answers (`cache`), `onStoreError` when the store did not answer (`fallback`), or `onStoreError: 'deny'`,
 * which refuses without counting (`none`).
 */
export type Authority = 'store' | 'cache' | 'fallback' | 'none';

/**
 * The decision that the app receives. It also holds the charges and outcomes for a later refund or settlement.
 * Those are in `#private` fields, so that client keys never appear when it is logged or serialised.
 */
export class Decision implements RateLimitDecision {
  readonly allowed: boolean;
  readonly policy: string;
  readonly limit: number;
  readonly remaining: number;
  readonly used: number;
  readonly resetAtMs: number;
  readonly retryAfterMs: number;
  readonly degraded: boolean;
  readonly limits: readonly LimitStatus[];
  declare readonly exceedsMaximum?: true;

  readonly #charges: readonly LimitCharge[];
  readonly #result: StoreResult;
  readonly #authority: Authority;
  /** The receipt, which is built on first use. It is null for a peek, which has spent nothing. */
  #receipt: Receipt | null | undefined;

  constructor(charges: readonly LimitCharge[], result: StoreResult, authority: Authority, isPeek = false) {
    const limits = new Array<LimitStatus>(charges.length);
    for (let i = 0; i < charges.length; i++)
      limits[i] = statusOf(charges[i], result.outcomes[i], result.nowMs, authority);
    const binding = bindingOf(limits);

    this.allowed = binding.allowed || binding.shadow === true;
    this.policy = binding.policy;
    this.limit = binding.limit;
    this.remaining = binding.remaining;
    this.used = binding.used;
    this.resetAtMs = binding.resetAtMs;
    this.retryAfterMs = this.allowed ? 0 : binding.retryAfterMs;
    this.degraded = authority === 'fallback' || authority === 'none';
    this.limits = limits;
    if (!this.allowed && limits.some(({ exceedsMaximum, shadow }) => exceedsMaximum && !shadow))
      this.exceedsMaximum = true;
    this.#charges = charges;
    this.#result = result;
    this.#authority = authority;
    if (isPeek) this.#receipt = null;
  }

  /**
   * Joins the decisions of all the stages that admitted one request into one, for events. The result has no
   * receipt.
   */
  static merge(stages: readonly Decision[]): Decision {
    if (stages.length === 1) return stages[0];
    const result = { nowMs: stages.at(-1)!.nowMs, outcomes: stages.flatMap(({ outcomes }) => outcomes) };
    const authority = stages.some(({ degraded }) => degraded) ? 'fallback' : 'store';
    return new Decision(
      stages.flatMap(({ charges }) => charges),
      result,
      authority,
      true,
    );
  }

  /**
   * Joins several decisions about one request, given oldest first, into one that the app can read, refund or
   * settle. If several checked the same budget, the latest status is used, unless an earlier one was a refusal.
   * A refund or settlement reaches only the parts that are `refundable`.
   */
  static combine(parts: readonly Decision[], refundable: readonly Decision[] = parts): Decision {
    if (parts.length === 1 && refundable.length === 1) return parts[0];
    const byBudget = new Map<string, [LimitCharge, Outcome]>();
    for (const { charges, outcomes } of parts) {
      charges.forEach((charge, i) => {
        const key = budgetKey(charge);
        if (byBudget.get(key)?.[1].fits !== false) byBudget.set(key, [charge, outcomes[i]]);
      });
    }
    const entries = [...byBudget.values()];
    const combined = new Decision(
      entries.map(([charge]) => charge),
      { nowMs: parts.at(-1)!.nowMs, outcomes: entries.map(([, outcome]) => outcome) },
      parts.some(({ degraded }) => degraded) ? 'fallback' : 'store',
    );
    combined.#receipt = { lines: refundable.flatMap(({ receipt }) => receipt?.lines ?? []) };
    return combined;
  }

  /** The charges that were checked, in the same order as `limits`. */
  get charges(): readonly LimitCharge[] {
    return this.#charges;
  }

  /** The store's outcome for each charge, in the same order as `limits`. */
  get outcomes(): readonly Outcome[] {
    return this.#result.outcomes;
  }

  /**
   * The charge to name in logs and messages: the tightest one that did not fit, or the tightest of all if all
   * fitted.
   */
  get decisiveCharge(): LimitCharge {
    const refusing = this.limits.filter(({ allowed }) => !allowed);
    return this.#charges[this.limits.indexOf(bindingOf(refusing.length > 0 ? refusing : this.limits))];
  }

  get nowMs(): number {
    return this.#result.nowMs;
  }

  get authority(): Authority {
    return this.#authority;
  }

  /** What the call spent, for a refund or a settlement. It is undefined for a refusal or a peek. */
  get receipt(): Receipt | undefined {
    if (!this.allowed || this.#receipt === null) return undefined;
    return (this.#receipt ??= new Receipt(this.#charges, this.#result.outcomes));
  }
}

export const UNAVAILABLE_MESSAGE = 'The rate limit cannot be checked right now. Try again shortly.';

/**
 * Returns the message for a refused client: that the store is down, or the policy's `message`, or the default
 * one.
 */
export function refusalMessageOf(refusal: Decision): string {
  if (refusal.authority === 'none') return UNAVAILABLE_MESSAGE;
  const { message } = refusal.decisiveCharge.policy;
  return message === DEFAULT_POLICY.message ? defaultMessageOf(refusal) : message;
}

/** Returns the message for a refused client under a policy that sets no `message`. */
export function defaultMessageOf({ exceedsMaximum }: RateLimitDecision): string {
  return exceedsMaximum
    ? 'This request costs more than the limit allows. Waiting will not help.'
    : DEFAULT_POLICY.message;
}

/** The outcome of a charge that was let through without being counted. */
export function uncounted({ limit }: LimitCharge): Outcome {
  return { fits: true, remaining: limit, risesAtMs: 0, retryAtMs: 0, lapsesAtMs: 0, used: 0 };
}

/**
 * Returns the units used. A store without the feature `usage` omits `used`, so it is then worked out from
 * `remaining`.
 */
export function usedOf({ limit }: Charge, { used, remaining }: Outcome): number {
  return used ?? limit - remaining;
}

function statusOf(charge: LimitCharge, outcome: Outcome, nowMs: number, authority: Authority): LimitStatus {
  const { fits, remaining } = outcome;
  const resetAtMs = fits ? Math.max(outcome.risesAtMs, nowMs) : retryAtMsOf(charge, outcome, nowMs);
  let status: LimitStatus = {
    allowed: fits,
    policy: charge.policy.name,
    limit: charge.limit,
    remaining,
    used: usedOf(charge, outcome),
    resetAtMs,
    retryAfterMs: fits ? 0 : resetAtMs - nowMs,
  };
  if (!fits && authority !== 'none' && canNeverFit(charge)) status = { ...status, exceedsMaximum: true };
  return charge.shadow ? { ...status, shadow: true } : status;
}

/**
 * Returns when a refused call should retry. If its cost can never fit, that is at least a whole window from
 * now, to discourage retries. A concurrency limit has no window, so it keeps the store's time.
 */
function retryAtMsOf(charge: LimitCharge, { retryAtMs }: Outcome, nowMs: number): number {
  if (!canNeverFit(charge) || takesPlace(charge)) return retryAtMs;
  return Math.max(retryAtMs, nowMs + windowMsAt(charge, nowMs));
}
