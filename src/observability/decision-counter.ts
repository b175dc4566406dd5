import { Inject, Injectable, Module, Optional } from '@nestjs/common';
import type { LimitStatus } from '../core/decision.js';
import { RateLimitConfigError } from '../core/errors.js';
import type { Decision } from '../limiter/charges/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { RouteTable } from '../nest/routes/route-table.js';
import { DASHBOARD_POLICY } from './dashboard-policy.js';

/**
 * The most policy names to count separately besides those known at start-up. Further names are counted together under
 * `OTHER_POLICIES`, because a manual check can make up a new name on every call.
 */
const MAX_UNDECLARED_POLICIES = 100;
const OTHER_POLICIES = '(other)';

/** How many checks have ended in each way since start-up. */
export class OutcomeCounts {
  allowed = 0;
  refused = 0;
  shadowRefused = 0;
  /** Checks that got a 503, because the store was down and the policy has `onStoreError: 'deny'`. */
  unavailable = 0;
}

export class PolicyCounts extends OutcomeCounts {
  /** How many of the `allowed` checks left a fifth of the budget or less. */
  nearLimit = 0;
  thresholdsCrossed = 0;
  leasesLost = 0;

  constructor(
    readonly policy: string,
    /** The index of these counts in `DecisionCounter.policies`. */
    readonly index: number,
  ) {
    super();
  }
}

/** Is told of each decision, to record more than counts. Its methods run during the check, so they must be quick. */
export interface DecisionObserver {
  /** Tells the observer the current time. It is called before anything is counted at that time. */
  advanceTo(nowMs: number): void;
  /** Records that the limit at `index` in the decision has allowed or refused its client. */
  observe(counts: PolicyCounts, decision: Decision, index: number, route?: string, address?: string): void;
}

/** Whether a fifth of the budget, or less, is left. */
export function isNearLimit({ remaining, limit }: LimitStatus): boolean {
  return remaining * 5 <= limit && limit !== Infinity;
}

/** Counts decisions in plain numbers, which the metrics and the dashboard read when they are asked. */
@Injectable()
export class DecisionCounter {
  /** The outcomes of requests. A request is counted once, however many limits applied to it. */
  readonly requests = new OutcomeCounts();
  readonly manualChecks = new OutcomeCounts();
  readonly policies: PolicyCounts[] = [];
  /** `degraded` counts decisions made without the shared store. `shed` counts checks that it was too busy for. */
  readonly withoutStore = { degraded: 0, shed: 0 };
  readonly observers: DecisionObserver[] = [];

  private readonly byName = new Map<string, PolicyCounts>();
  private readonly capacity: number;

  constructor(
    @Optional() @Inject(Limiter) readonly limiter: Limiter,
    @Optional() @Inject(RouteTable) readonly table: RouteTable,
  ) {
    if (!limiter) {
      throw new RateLimitConfigError(
        'Rate limit metrics and the dashboard have no limiter to watch. Import RateLimitModule.forRoot() too.',
      );
    }
    // Start every known policy at zero, because a monitor misses the first increase of a series that was absent.
    for (const name of declaredPolicies(limiter)) this.add(name);
    this.capacity = this.policies.length + MAX_UNDECLARED_POLICIES;

    for (const outcome of ['allowed', 'refused', 'shadowRefused'] as const)
      limiter.events.on(outcome, (decision, route, address) => this.count(outcome, decision, route, address));
    limiter.events.on('threshold', ({ policy }) => this.countsOf(policy.name).thresholdsCrossed++);
    limiter.events.on('leaseLost', ({ policy }) => this.countsOf(policy.name).leasesLost++);
    limiter.events.on('shed', () => {
      for (const observer of this.observers) observer.advanceTo(limiter.ledger.now());
      this.withoutStore.shed++;
    });
  }

  private count(outcome: keyof OutcomeCounts, decision: Decision, route?: string, address?: string): void {
    const { limits } = decision;
    if (limits.some(isDashboardPolicy)) return;
    for (const observer of this.observers) observer.advanceTo(decision.nowMs);
    const isUnavailable = decision.authority === 'none';
    (route === undefined ? this.manualChecks : this.requests)[isUnavailable ? 'unavailable' : outcome]++;
    if (decision.degraded) this.withoutStore.degraded++;

    for (let i = 0; i < limits.length; i++) {
      const status = limits[i];
      // A refused request spends nothing, so it counts only under the limits that refused it.
      if (!decision.allowed && (status.allowed || status.shadow)) continue;
      const counts = this.countsOf(status.policy);
      if (status.allowed) {
        counts.allowed++;
        if (isNearLimit(status)) counts.nearLimit++;
      } else if (status.shadow) counts.shadowRefused++;
      else if (isUnavailable) counts.unavailable++;
      else counts.refused++;
      for (const observer of this.observers) observer.observe(counts, decision, i, route, address);
    }
  }

  private countsOf(name: string): PolicyCounts {
    const counts = this.byName.get(name);
    if (counts) return counts;
    if (this.policies.length < this.capacity) return this.add(name);
    return this.byName.get(OTHER_POLICIES) ?? this.add(OTHER_POLICIES);
  }

  private add(name: string): PolicyCounts {
    const counts = new PolicyCounts(name, this.policies.length);
    this.policies.push(counts);
    this.byName.set(name, counts);
    return counts;
  }
}

/** The names of the app's policies that start-up knows of. */
function declaredPolicies({ policies }: Limiter): string[] {
  const names = new Set(policies.declared.map(({ name }) => name));
  return [...names].filter((name) => name !== DASHBOARD_POLICY);
}

function isDashboardPolicy({ policy }: LimitStatus): boolean {
  return policy === DASHBOARD_POLICY;
}

/** Provides the one `DecisionCounter` that the metrics modules and the dashboard share. */
@Module({ providers: [DecisionCounter], exports: [DecisionCounter] })
export class DecisionCounterModule {}
