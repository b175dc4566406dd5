import { bindingOf, type LimitStatus, type RateLimitDecision } from '../core/decision.js';
import type { Outcome, StoreResult } from '../core/store.js';
import type { LimitCharge } from './charge.js';

/** What decided: the configured store, this process during an outage, or nothing (`onStoreError: 'deny'`). */
export type Authority = 'store' | 'fallback' | 'none';

/** A decision, and what the limiter needs to know about it later. That part never reaches a log or JSON. */
export class Decision implements RateLimitDecision {
  readonly allowed: boolean;
  readonly policy: string;
  readonly limit: number;
  readonly remaining: number;
  readonly resetAtMs: number;
  readonly retryAfterMs: number;
  readonly degraded: boolean;
  readonly limits: readonly LimitStatus[];

  readonly #charges: readonly LimitCharge[];
  readonly #result: StoreResult;
  readonly #authority: Authority;
  #refunded = 0;

  constructor(charges: readonly LimitCharge[], result: StoreResult, authority: Authority) {
    const limits = new Array<LimitStatus>(charges.length);
    for (let i = 0; i < charges.length; i++)
      limits[i] = statusOf(charges[i], result.outcomes[i], result.nowMs);
    const binding = limits.length === 1 ? limits[0] : bindingOf(limits);

    this.allowed = binding.allowed || binding.shadow === true;
    this.policy = binding.policy;
    this.limit = binding.limit;
    this.remaining = binding.remaining;
    this.resetAtMs = binding.resetAtMs;
    this.retryAfterMs = this.allowed ? 0 : binding.retryAfterMs;
    this.degraded = authority !== 'store';
    this.limits = limits;
    this.#charges = charges;
    this.#result = result;
    this.#authority = authority;
  }

  /** In the order of `limits`. */
  get charges(): readonly LimitCharge[] {
    return this.#charges;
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

  /** The refunds for what was spent on the chosen charges. Each is handed out once. */
  takeRefunds(isChosen: (charge: LimitCharge) => boolean): LimitCharge[] {
    return this.#charges.flatMap((charge, index) => {
      const { lapsesAtMs } = this.#result.outcomes[index];
      if (lapsesAtMs === 0 || this.#refunded & (1 << index) || !isChosen(charge)) return [];
      this.#refunded |= 1 << index;
      return [{ ...charge, lapsesAtMs }];
    });
  }
}

/** The outcome of a charge that was let through without being counted. */
export function uncounted({ limit }: LimitCharge): Outcome {
  return { fits: true, remaining: limit, risesAtMs: 0, retryAtMs: 0, lapsesAtMs: 0 };
}

function statusOf(charge: LimitCharge, outcome: Outcome, nowMs: number): LimitStatus {
  const { fits, remaining } = outcome;
  const { limit } = charge;
  const canNeverFit = limit === 0 || charge.cost > limit;
  const resetAtMs = fits
    ? Math.max(outcome.risesAtMs, nowMs)
    : Math.max(outcome.retryAtMs, canNeverFit ? nowMs + charge.windowMs : 0);
  const retryAfterMs = fits ? 0 : resetAtMs - nowMs;
  const status = { allowed: fits, policy: charge.policy.name, limit, remaining, resetAtMs, retryAfterMs };
  return charge.shadow ? { ...status, shadow: true } : status;
}
