/** How one limit stands after a call. */
export interface LimitStatus {
  /** Whether this limit admits the call. */
  readonly allowed: boolean;
  /** The policy's name. */
  readonly policy: string;
  /** The maximum: the budget per window or period. */
  readonly limit: number;
  /** Whole units left after this call, never negative. */
  readonly remaining: number;
  /** The units that count against the maximum. They can exceed `limit`. */
  readonly used: number;
  /** Unix ms: on a refusal, when to retry. Otherwise when `remaining` next rises, or now if nothing is spent. */
  readonly resetAtMs: number;
  /** How long until a retry is admitted. 0 when allowed. */
  readonly retryAfterMs: number;
  /** Present on a refusal that no wait can end, because the cost is above the maximum, or the maximum is 0. */
  readonly exceedsMaximum?: true;
  /** Present on a shadow limit, where `allowed: false` only reports what it would have done. */
  readonly shadow?: true;
}

/**
 * The answer to a check. Its first fields describe the binding limit: the refusing one with the longest
 * wait or, if none refuses, the one with the least remaining.
 */
export interface RateLimitDecision extends Omit<LimitStatus, 'shadow'> {
  /** Whether the call is admitted. */
  readonly allowed: boolean;
  /** Present if the cost can never fit one of the limits that refuse, whether or not that one binds. */
  readonly exceedsMaximum?: true;
  /** Decided without the shared store. */
  readonly degraded: boolean;
  /** Every limit that took part. */
  readonly limits: readonly LimitStatus[];
}

/** Whether `status` binds a client more tightly than `other`. A shadow limit binds only among its like. */
export function bindsTighter(status: LimitStatus, other: LimitStatus): boolean {
  if (status.shadow !== other.shadow) return !status.shadow;
  if (status.allowed !== other.allowed) return !status.allowed;
  return status.allowed ? status.remaining < other.remaining : status.retryAfterMs > other.retryAfterMs;
}

export function bindingOf(statuses: readonly LimitStatus[]): LimitStatus {
  let binding = statuses[0];
  for (let i = 1; i < statuses.length; i++) if (bindsTighter(statuses[i], binding)) binding = statuses[i];
  return binding;
}
