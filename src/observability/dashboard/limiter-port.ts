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

/** The state of the store, as this process currently sees it. */
export interface StoreState {
  readonly isShared: boolean;
  /** The error of the current outage, or undefined while the store is up. */
  readonly outage: Error | undefined;
  readonly budgetsInMemory: number;
  readonly pendingBudgets: number;
}

/** The dashboard's only access to the `Limiter`. An ESLint rule keeps its other files from importing that class. */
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

  /** The limits known at start-up, except the dashboard's own: first the named policies, then their uses on routes. */
  get declaredLimits(): Limit[] {
    return this.limiter.policies.declared.filter(({ name }) => name !== DASHBOARD_POLICY);
  }

  /** The current time by the store's clock, in Unix ms. */
  now(): number {
    return this.limiter.ledger.now();
  }

  /** What `edgeLimits` decided about this request, if any of them applied to it. */
  edgeDecisionOf(req: object): Decision | undefined {
    return edgeAdmissionOf(req)?.decisions[0];
  }

  /** Makes a `Caller` from a request that `clientFinder` made up. Without an address, it gets `UNKNOWN_ADDRESS`. */
  callerOf(req: object): Caller {
    const { addresses } = this.limiter;
    return callerOfRequest(req, addresses.groupOf(addresses.addressOf(req) ?? UNKNOWN_ADDRESS));
  }

  /** Returns the caller with the key that the limit's `keyFunction` gives it. Rejects if that function throws. */
  ownerOf(limit: Limit, caller: Caller): Promise<Caller> {
    return this.limiter.charges.ownerOf(limit, caller);
  }

  /**
   * Builds a charge of one unit for this caller, by running the limit's functions except `skip`. Rejects if one throws.
   */
  async chargeFor(limit: Limit, caller: Caller): Promise<LimitCharge> {
    const [charge] = await this.limiter.charges.forCheck(
      [{ ...limit, skip: undefined }],
      caller,
      undefined,
      1,
    );
    return charge;
  }

  /**
   * Builds a charge of one unit on a client's budget, without running the limit's functions. `maximum` defaults to the
   * highest that the store accepts.
   */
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

  /**
   * Asks the store how long the charge's budget stays blocked. It peeks with a cost of 0 and the highest possible
   * maximum, which only a block can refuse.
   */
  async blockOn(charge: LimitCharge): Promise<{ leftMs: number; isConfirmed: boolean }> {
    const probe = { ...charge, cost: 0, limit: this.boundlessMaximumOf(charge.policy) };
    const { outcomes, nowMs, degraded } = await this.peek(probe);
    const [{ fits, risesAtMs }] = outcomes;
    return { leftMs: fits ? 0 : Math.max(0, risesAtMs - nowMs), isConfirmed: !degraded };
  }

  /**
   * Resets, blocks or unblocks the charge's budget. It rejects if the store does not confirm the change, and with a
   * `CommandSkippedError` if the change certainly had no effect.
   */
  adjust(kind: Adjustment, charge: LimitCharge): Promise<void> {
    return this.limiter.ledger.adjust(kind, [charge]);
  }

  /** Makes the limiter's shutdown wait for this work. */
  finishBeforeClosing(work: Promise<unknown>): void {
    void this.limiter.ledger.track(work);
  }

  private boundlessMaximumOf(limit: Limit): number {
    return this.offer.has('usage') && canBeUnlimited(limit)
      ? Infinity
      : Math.max(largestMaximum(limit), MAX_REQUESTS);
  }
}
