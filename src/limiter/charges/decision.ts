import { bindingOf, type LimitStatus, type RateLimitDecision } from '../../core/decision.js';
import { DEFAULT_POLICY } from '../../core/policy.js';
import type { Charge, Outcome, StoreResult } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import { budgetKey, canNeverFit, type LimitCharge } from './charge.js';
import { Receipt } from './receipt.js';
import { windowMsAt } from './schedule.js';

/**
 * What decided: the configured store, a refusal of its that this process repeats, this process without the
 * store, or nothing (`onStoreError: 'deny'`).
 */
export type Authority = 'store' | 'cache' | 'fallback' | 'none';

/** A decision, and what the limiter needs to know about it later. That part never reaches a log or JSON. */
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
  /** Null when the call only asked. */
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

  /** The stages that admitted one request, as one decision to report. */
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
   * Several decisions about one request, oldest first, as one that the app can read, refund or settle. A budget
   * that several of them checked has its latest status, except that a refusal is never hidden.
   */
  static combine(parts: readonly Decision[]): Decision {
    if (parts.length === 1) return parts[0];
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
    combined.#receipt = { lines: parts.flatMap(({ receipt }) => receipt?.lines ?? []) };
    return combined;
  }

  /** In the order of `limits`. */
  get charges(): readonly LimitCharge[] {
    return this.#charges;
  }

  /** In the order of `limits`. */
  get outcomes(): readonly Outcome[] {
    return this.#result.outcomes;
  }

  /** The charge that refused, or would have in shadow, or else binds. */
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

  /** What the call spent. A refusal or a peek has none. */
  get receipt(): Receipt | undefined {
    if (!this.allowed || this.#receipt === null) return undefined;
    return (this.#receipt ??= new Receipt(this.#charges, this.#result.outcomes));
  }
}

export const UNAVAILABLE_MESSAGE = 'The rate limit cannot be checked right now. Try again shortly.';

/** What a refused client is told. */
export function refusalMessageOf(refusal: Decision): string {
  if (refusal.authority === 'none') return UNAVAILABLE_MESSAGE;
  const { message } = refusal.decisiveCharge.policy;
  return message === DEFAULT_POLICY.message ? defaultMessageOf(refusal) : message;
}

/** What a refused client is told under a policy that sets no `message`. */
export function defaultMessageOf({ exceedsMaximum }: RateLimitDecision): string {
  return exceedsMaximum
    ? 'This request costs more than the limit allows. Waiting will not help.'
    : DEFAULT_POLICY.message;
}

/** The outcome of a charge that was let through without being counted. */
export function uncounted({ limit }: LimitCharge): Outcome {
  return { fits: true, remaining: limit, risesAtMs: 0, retryAtMs: 0, lapsesAtMs: 0, used: 0 };
}

/** A store without the feature `usage` tells only what is left. */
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

/** A cost that can never fit is told to stay away for a window. Concurrency has none, and keeps its hint. */
function retryAtMsOf(charge: LimitCharge, { retryAtMs }: Outcome, nowMs: number): number {
  if (!canNeverFit(charge) || takesPlace(charge)) return retryAtMs;
  return Math.max(retryAtMs, nowMs + windowMsAt(charge, nowMs));
}
