import { Inject, Injectable, Module, Optional } from '@nestjs/common';
import type { LimitStatus } from '../core/decision.js';
import { RateLimitConfigError } from '../core/errors.js';
import type { LimitCharge } from '../limiter/charge.js';
import type { Decision } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { RouteTable } from '../nest/routes/route-table.js';
import { SETTINGS, type Settings } from '../nest/settings.js';
import { DASHBOARD_POLICY } from './dashboard-policy.js';

/** A manual check can make up a name on every call. Past this many, they are counted under one. */
const MAX_UNDECLARED_POLICIES = 100;
const OTHER_POLICIES = '(other)';

/** What one policy has decided since start-up. */
export class PolicyCounts {
  allowed = 0;
  refused = 0;
  shadowRefused = 0;
  /** Answered 503, because the store was down and the policy says `'deny'`. */
  unavailable = 0;
  /** The part of `allowed` that `isNearLimit`. */
  nearLimit = 0;

  constructor(
    readonly policy: string,
    /** Its place in `Tally.policies`. */
    readonly index: number,
  ) {}
}

/** Told of each limit that allowed or refused a client. It runs inside the check. */
export type TallyObserver = (
  counts: PolicyCounts,
  charge: LimitCharge,
  status: LimitStatus,
  route: string | undefined,
) => void;

/** Whether a fifth of the budget, or less, is left. */
export function isNearLimit({ remaining, limit }: LimitStatus): boolean {
  return remaining * 5 <= limit;
}

/** Counts decisions in plain numbers, which the metrics and the dashboard read when they are asked. */
@Injectable()
export class Tally {
  readonly policies: PolicyCounts[] = [];
  readonly observers: TallyObserver[] = [];
  /** Decisions made without the shared store. */
  degraded = 0;

  private readonly byName = new Map<string, PolicyCounts>();
  private readonly capacity: number;

  constructor(
    @Optional() @Inject(Limiter) readonly limiter: Limiter,
    @Optional() @Inject(RouteTable) readonly table: RouteTable,
    @Optional() @Inject(SETTINGS) readonly settings: Settings,
  ) {
    if (!limiter) {
      throw new RateLimitConfigError(
        'Rate limit metrics and the dashboard have no limiter to watch. Import RateLimitModule.forRoot() too.',
      );
    }
    // A series that starts at zero lets a monitor see its first rise.
    const onRoutes = table.routes.flatMap(({ limits }) => limits.map(({ name }) => name));
    for (const name of new Set([...limiter.policies.names, ...onRoutes])) {
      if (name !== DASHBOARD_POLICY) this.add(name);
    }
    this.capacity = this.policies.length + MAX_UNDECLARED_POLICIES;

    const count = (decision: Decision, route: string | undefined): void => this.count(decision, route);
    limiter.events.on('allowed', count).on('refused', count).on('shadowRefused', count);
  }

  private count(decision: Decision, route: string | undefined): void {
    const { limits, charges } = decision;
    if (decision.policy === DASHBOARD_POLICY) return;
    if (decision.degraded) this.degraded++;

    for (let i = 0; i < limits.length; i++) {
      const status = limits[i];
      // A refused request spends nothing, so it counts only under the limits that refused it.
      if (!decision.allowed && (status.allowed || status.shadow)) continue;
      const counts = this.byName.get(status.policy) ?? this.addUndeclared(status.policy);
      if (status.allowed) {
        counts.allowed++;
        if (isNearLimit(status)) counts.nearLimit++;
      } else if (status.shadow) counts.shadowRefused++;
      else if (decision.authority === 'none') {
        counts.unavailable++;
        continue;
      } else counts.refused++;
      for (const observe of this.observers) observe(counts, charges[i], status, route);
    }
  }

  private addUndeclared(name: string): PolicyCounts {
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

/** One tally, however many modules read it. */
@Module({ providers: [Tally], exports: [Tally] })
export class TallyModule {}
