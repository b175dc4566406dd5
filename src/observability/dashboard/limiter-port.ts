import { Inject, Injectable } from '@nestjs/common';
import { canBeUnlimited, largestMaximum, type Limit, MAX_REQUESTS } from '../../core/policy.js';
import type { RecordStore } from '../../core/records.js';
import { type Caller, callerOfRequest } from '../../limiter/charges/charge-builder.js';
import type { LimitCharge } from '../../limiter/charges/charge.js';
import { UNKNOWN_ADDRESS } from '../../limiter/clients/address.js';
import type { PolicyClient } from '../../limiter/clients/labels.js';
import type { Decision } from '../../limiter/charges/decision.js';
import type { Adjustment, LimiterEvents } from '../../limiter/reporting/events.js';
import type { Limiter } from '../../limiter/limiter.js';
import type { Overrides } from '../../limiter/overrides/overrides.js';
import { edgeAdmissionOf } from '../../limiter/requests/request-admissions.js';
import type { LimiterSettings } from '../../limiter/settings.js';
import type { StoreOffer } from '../../limiter/ledger/offer.js';
import type { RouteTable } from '../../nest/routes/route-table.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';
import { DecisionCounter } from '../decision-counter.js';

/** The store as this process finds it at the moment. */
export interface StoreState {
  readonly isShared: boolean;
  /** Set while it is down. */
  readonly outage: Error | undefined;
  readonly budgetsInMemory: number;
  readonly pendingBudgets: number;
}

/** All that the dashboard may ask of the limiter. No other file of the dashboard can reach it, as ESLint checks. */
@Injectable()
export class LimiterPort {
  readonly events: LimiterEvents;
  readonly settings: Pick<LimiterSettings, 'enabled' | 'maxKeys' | 'ipv6Prefix' | 'exempt'>;
  readonly counts: Pick<
    DecisionCounter,
    'requests' | 'manualChecks' | 'withoutStore' | 'policies' | 'observers'
  >;
  readonly table: Pick<RouteTable, 'routes' | 'edgeLimits' | 'onCall'>;
  readonly store: StoreState;
  readonly offer: Pick<StoreOffer, 'has' | 'require' | 'lackOf'>;
  readonly records: RecordStore | undefined;
  readonly overrides: Pick<Overrides, 'all' | 'list' | 'maximumOf' | 'set' | 'clear'>;

  private readonly limiter: Limiter;

  constructor(@Inject(DecisionCounter) counter: DecisionCounter) {
    const { limiter } = counter;
    this.limiter = limiter;
    this.events = limiter.events;
    this.settings = limiter.settings;
    this.counts = counter;
    this.table = counter.table;
    this.store = limiter.ledger;
    this.offer = limiter.offer;
    this.records = limiter.records;
    this.overrides = limiter.overrides;
  }

  /** The app's limits that start-up knows of: first each named policy, then every form of one on a route. */
  get declaredLimits(): Limit[] {
    return this.limiter.policies.declared.filter(({ name }) => name !== DASHBOARD_POLICY);
  }

  /** The store's time. */
  now(): number {
    return this.limiter.ledger.now();
  }

  /** What `edgeLimits` decided about this request, if any of them applied to it. */
  edgeDecisionOf(req: object): Decision | undefined {
    return edgeAdmissionOf(req)?.decisions[0];
  }

  /** A stand-in request as a caller. Its address is `UNKNOWN_ADDRESS` if it has none. */
  callerOf(req: object): Caller {
    const { addresses } = this.limiter;
    return callerOfRequest(req, addresses.groupOf(addresses.addressOf(req) ?? UNKNOWN_ADDRESS));
  }

  /** The caller as the limit's `keyFunction` names it. Rejects if that function throws. */
  ownerOf(limit: Limit, caller: Caller): Promise<Caller> {
    return this.limiter.charges.ownerOf(limit, caller);
  }

  /** A charge of one unit, on the terms that the limit's functions compute. Rejects if one of them throws. */
  async chargeFor(limit: Limit, caller: Caller): Promise<LimitCharge> {
    const [charge] = await this.limiter.charges.forCheck(
      [{ ...limit, skip: undefined }],
      caller,
      undefined,
      1,
    );
    return charge;
  }

  /** A charge of one unit that runs no function. Without a `maximum`, it gets one that nothing spent can pass. */
  chargeOn(
    limit: Limit,
    { client, key = '' }: Omit<PolicyClient, 'policy'>,
    maximum = this.boundlessMaximumOf(limit),
  ): Promise<LimitCharge> {
    return this.limiter.charges.forBudget(limit, { client, key }, maximum, 1);
  }

  async peek(charge: LimitCharge): Promise<Decision> {
    return this.limiter.ledger.peek([charge]);
  }

  /** How long the charge's budget stays blocked. Only a block refuses a cost of 0 under a boundless maximum. */
  async blockOn(charge: LimitCharge): Promise<{ leftMs: number; isConfirmed: boolean }> {
    const probe = { ...charge, cost: 0, limit: this.boundlessMaximumOf(charge.policy) };
    const { outcomes, nowMs, degraded } = await this.peek(probe);
    const [{ fits, risesAtMs }] = outcomes;
    return { leftMs: fits ? 0 : Math.max(0, risesAtMs - nowMs), isConfirmed: !degraded };
  }

  /** Rejects if the store does not confirm it: with a `CommandSkippedError` if it certainly had no effect. */
  adjust(kind: Adjustment, charge: LimitCharge): Promise<void> {
    return this.limiter.ledger.adjust(kind, [charge]);
  }

  /** Has the limiter's shutdown wait for this work. */
  finishBeforeClosing(work: Promise<unknown>): void {
    void this.limiter.ledger.track(work);
  }

  private boundlessMaximumOf(limit: Limit): number {
    return this.offer.has('usage') && canBeUnlimited(limit)
      ? Infinity
      : Math.max(largestMaximum(limit), MAX_REQUESTS);
  }
}
