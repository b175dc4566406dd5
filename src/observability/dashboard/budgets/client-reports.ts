import { Inject, Injectable } from '@nestjs/common';
import { type Limit, nearestMaximum } from '../../../core/policy.js';
import type { LimitCharge } from '../../../limiter/charge.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import type { Override } from '../../../limiter/overrides/override.js';
import { declaredPolicies, DecisionCounter } from '../../decision-counter.js';
import { topAddresses } from '../figures/add-up.js';
import { addressesOf } from '../figures/policy-traffic.js';
import type { AllFigures } from '../figures/shared-figures.js';
import { TrafficRecorder } from '../figures/traffic-recorder.js';
import { kindOfLabel } from '../labels.js';
import { viewOfLimit } from '../limit-view.js';
import { viewOfOverride } from '../override-actions.js';
import type { AddressCount, BudgetView, ClientReport } from '../views.js';
import { type KnownLimit, knownLimits } from './known-limits.js';
import { blockOn, boundlessMaximum } from './standing.js';
import { type Subject, Subjects } from './subjects.js';

/** One of a client's budgets, as the page shows it, and a charge that reaches it. */
export interface Budget {
  readonly view: BudgetView;
  readonly charge: LimitCharge;
  readonly isDegraded: boolean;
}

/** Asks the store how a client stands under every limit. */
@Injectable()
export class ClientReports {
  constructor(
    @Inject(DecisionCounter) private readonly counter: DecisionCounter,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(Subjects) private readonly subjects: Subjects,
  ) {}

  async report(subject: Subject, figures: AllFigures): Promise<ClientReport> {
    const budgets = await this.budgetsOf(subject, figures);
    return {
      client: subject.label,
      exempt: subject.isExempt,
      degraded: budgets.some(({ isDegraded }) => isDegraded),
      partial: subject.budgetDigests !== undefined,
      budgets: budgets.map(({ view }) => view),
      addresses: this.addressesBehind(subject, figures),
    };
  }

  async budgetsOf(subject: Subject, figures: AllFigures): Promise<Budget[]> {
    const all = this.counter.limiter.overrides.all;
    // The client's own win over those for everyone.
    const overrides = [subject.digest, null].flatMap((wanted) =>
      all.filter(({ digest }) => digest === wanted),
    );
    const budgets = [...knownLimits(this.counter, figures).values()].map((known) =>
      this.budgetOf(
        subject,
        known,
        overrides.find(({ policy }) => policy === known.limit.name),
        figures,
      ),
    );
    return (await Promise.all(budgets)).filter((budget) => !!budget);
  }

  private async budgetOf(
    subject: Subject,
    known: KnownLimit,
    override: Override | undefined,
    figures: AllFigures,
  ): Promise<Budget | undefined> {
    const { limiter } = this.counter;
    const { limit, route, kinds } = known;
    const maximum = override
      ? nearestMaximum(limit, override.maxRequests)
      : this.maximumOf(subject, limit, figures);
    const charge = await this.subjects.chargeOn(subject, limit, maximum ?? boundlessMaximum(limiter, limit));
    if (!charge) return undefined;

    const { limits, degraded } = await limiter.ledger.peek([charge]);
    const [{ allowed, remaining, used, retryAfterMs }] = limits;
    const blockedForMs = allowed ? 0 : (await blockOn(limiter, charge)).leftMs;
    // With no maximum, a window still tells what was spent. A bucket does not: it refills by its maximum.
    const isSpendingKnown =
      maximum !== undefined || (limit.strategy !== 'tokenBucket' && (allowed || limiter.offer.has('usage')));
    const isCounted = used > 0 || kinds.size === 0 || kinds.has(kindOfLabel(subject.label));
    const view: BudgetView = {
      ...viewOfLimit(limit, kinds, maximum),
      id: charge.scope,
      route,
      remaining: Number.isFinite(maximum) ? remaining : null,
      spent: isSpendingKnown ? used : null,
      retryAfterMs,
      blockedForMs,
      blockObstacle: obstacleToBlock(subject, known, isCounted),
      isKeylessOnly: kindOfLabel(subject.label) === 'address' && !isByIp(limit),
      isOverridable: isCounted && declaredPolicies(limiter).includes(limit.name),
      override: override && viewOfOverride(override, limiter.ledger.now()),
    };
    return { view, charge, isDegraded: degraded };
  }

  /** A function needs a request, so its result is the latest that any process remembers for this client. */
  private maximumOf(subject: Subject, { name, maxRequests }: Limit, figures: AllFigures): number | undefined {
    if (typeof maxRequests === 'number') return maxRequests;
    const own = this.traffic
      .lastChecksOf(subject.client)
      .flatMap(([policy, { detail }]) => (policy === name && detail.isComputed ? [detail] : []));
    const published = figures.traffic
      .flatMap(({ maxima }) => maxima)
      .flatMap(([policy, client, limit, atMs]) =>
        policy === name && subject.digest.startsWith(client) ? [{ limit: limit ?? Infinity, atMs }] : [],
      );
    return [...own, ...published].sort((a, b) => b.atMs - a.atMs).at(0)?.limit;
  }

  private addressesBehind(subject: Subject, { traffic: [, ...others] }: AllFigures): AddressCount[] {
    return topAddresses([
      ...this.traffic
        .lastChecksOf(subject.client)
        .map(([, { detail }]) => ({ addresses: addressesOf(detail) })),
      ...others.flatMap(({ refused }) => refused.filter(({ client }) => client === subject.label)),
    ]);
  }
}

function obstacleToBlock(
  { label, isExempt }: Subject,
  { limit, kinds }: KnownLimit,
  isCounted: boolean,
): string | undefined {
  const policy = `The policy ${JSON.stringify(limit.name)}`;
  if (isExempt) return `${label} is exempt, so no block applies to it.`;
  if (limit.shadow) return `${policy} is in shadow, so it refuses nobody.`;
  if (isCounted) return undefined;
  return kinds.has('key')
    ? `${policy} counts keys, not addresses. Block this address under a policy that goes by IP.`
    : `${policy} counts addresses, not keys. Block this key under a policy that goes by key.`;
}
