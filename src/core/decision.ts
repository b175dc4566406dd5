/** The state of one limit after a check. */
export interface LimitStatus {
  /** Whether this limit admits the call. */
  readonly allowed: boolean;
  /** The policy's name. */
  readonly policy: string;
  /** The most units that the client may spend in a window or period. */
  readonly limit: number;
  /** Whole units left after this call, never negative. */
  readonly remaining: number;
  /** The units that count against the maximum. They can exceed `limit`, as after `settle` with a higher cost. */
  readonly used: number;
  /**
   * A time in Unix ms. On a refusal, it is when to retry. Otherwise it is when `remaining` next rises, or now
   * if nothing is spent.
   */
  readonly resetAtMs: number;
  /** How long until a retry is admitted. 0 when allowed. */
  readonly retryAfterMs: number;
  /** Present on a refusal that no wait can end, because the cost is above the maximum, or the maximum is 0. */
  readonly exceedsMaximum?: true;
  /** Present on a limit with `shadow: true`. There, `allowed: false` means only that it would have refused. */
  readonly shadow?: true;
}

/**
 * The answer to a check. Its first fields describe the binding limit: the refusing one with the longest
 * wait or, if none refuses, the one with the least remaining.
 */
export interface RateLimitDecision extends Omit<LimitStatus, 'shadow'> {
  /** Whether the call is admitted. */
  readonly allowed: boolean;
  /**
   * Present if waiting cannot help, because the cost can never fit one of the limits that refused. That limit
   * need not be the one that `policy` names.
   */
  readonly exceedsMaximum?: true;
  /** True if the shared store did not answer, so that `onStoreError` decided. */
  readonly degraded: boolean;
  /** The status of each limit that was checked. */
  readonly limits: readonly LimitStatus[];
}

/**
 * Whether `status` restricts the client more than `other` does. An enforced limit outranks a shadow one, and
 * then a refusal outranks an admission. Otherwise the longer wait, or the smaller `remaining`, wins.
 */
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
