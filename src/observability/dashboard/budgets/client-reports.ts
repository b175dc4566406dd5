import { Inject, Injectable } from '@nestjs/common';
import { hasComputedWindow, nearestMaximum } from '../../../core/policy.js';
import { TRAITS } from '../../../core/strategy.js';
import type { LimitCharge } from '../../../limiter/charges/charge.js';
import { isByIp } from '../../../limiter/clients/key-functions.js';
import { labelUnder } from '../../../limiter/clients/labels.js';
import { groupBy } from '../figures/add-up.js';
import type { AllFigures } from '../figures/shared-figures.js';
import { TrafficRecorder } from '../figures/traffic-recorder.js';
import { isFingerprint } from '../labels.js';
import { viewOfLimit, viewOfOverride } from '../limit-view.js';
import { LimiterPort } from '../limiter-port.js';
import type { BudgetView, ClientReport, RefusalView, Shortfall } from '../views.js';
import { type KnownLimit, knownLimits } from './known-limits.js';
import { ClientHistory, newestFirst } from './client-history.js';
import { type Owner, type Subject, Subjects } from './subjects.js';

const LISTED_REFUSALS = 20;

/** One budget of a client: the `view` that the page shows, and a `charge` with which to read or change it. */
export interface Budget {
  readonly view: BudgetView;
  readonly known: KnownLimit;
  readonly owner: Owner;
  readonly charge: LimitCharge;
  readonly refusals: readonly RefusalView[];
  readonly isDegraded: boolean;
}

/** Builds a client's report by reading its budget under every limit from the store. */
@Injectable()
export class ClientReports {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(Subjects) private readonly subjects: Subjects,
  ) {}

  async report(subject: Subject, figures: AllFigures): Promise<ClientReport> {
    const { typed, standIn } = subject;
    const budgets = await this.budgetsOf(subject, figures);
    const views = budgets.map(({ view }) => view);
    const owners = groupBy(budgets, ({ owner }) => owner.digest).map(([{ owner }]) => owner);
    // Take the refusals from one budget of each policy, because all budgets of a `perRoute` policy list the same ones.
    const refusals = groupBy(budgets, ({ view }) => view.policy).flatMap(([{ refusals }]) => refusals);
    const policies = new Set(this.limiter.declaredLimits.map(({ name }) => name));
    return {
      client: labelOfSubject(subject, budgets),
      kind: standIn ? 'customer' : typed.kind,
      exempt: !standIn && !!typed.isExempt,
      degraded: budgets.some(({ isDegraded }) => isDegraded),
      partial: typed.budgetDigests !== undefined,
      budgets: views,
      unreached: [...policies].filter((name) => !views.some(({ policy }) => policy === name)),
      refusals: refusals.sort(newestFirst).slice(0, LISTED_REFUSALS),
      addresses: new ClientHistory(this.traffic, figures).addressesBehind(owners),
    };
  }

  /** Reads the subject's budgets under `policy`, or under every policy if that is not given. */
  async budgetsOf(subject: Subject, figures: AllFigures, policy?: string): Promise<Budget[]> {
    const history = new ClientHistory(this.traffic, figures);
    const budgets = [...knownLimits(this.limiter, figures).values()]
      .filter(({ limit }) => limit.name === (policy ?? limit.name))
      .map(async (known) => {
        const owner = await this.subjects.ownerUnder(known, subject);
        return owner && this.budgetOf(owner, known, history);
      });
    return withoutOtherLengths((await Promise.all(budgets)).filter((budget) => !!budget));
  }

  private async budgetOf(
    owner: Owner,
    known: KnownLimit,
    history: ClientHistory,
  ): Promise<Budget | undefined> {
    const { limiter } = this;
    const { limit, route, kinds } = known;
    const overrides = limiter.overrides.all.filter(({ policy }) => policy === limit.name);
    const own = overrides.find(({ digest }) => digest === owner.digest);
    const override = own ?? overrides.find(({ digest }) => digest === null);
    // Try to compute the charge from the `clientFinder`'s request. If a function throws because that request lacks
    // something, the maximum is found as if there were no such request.
    const computed = owner.caller && (await limiter.chargeFor(limit, owner.caller).catch(() => undefined));
    const constant = typeof limit.maxRequests === 'number' ? limit.maxRequests : undefined;
    const certain = override ? nearestMaximum(limit, override.maxRequests) : (computed?.limit ?? constant);
    const maximum = certain ?? history.maximumOf(owner, limit.name);
    if (!computed && hasComputedWindow(limit)) return undefined;
    const charge = computed ?? (await this.subjects.chargeOn(owner, limit, maximum));
    if (!charge) return undefined;

    const { limits, outcomes, nowMs, degraded } = await limiter.peek(charge);
    const [{ allowed, remaining, used, retryAfterMs }] = limits;
    const blockedForMs = allowed ? 0 : (await limiter.blockOn(charge)).leftMs;
    const refusals = history.refusalsOf(owner, limit.name);
    const shortfall = allowed && maximum !== undefined ? shortfallOf(known, remaining, refusals) : undefined;
    const refused = shortfall?.isEveryCall && (await limiter.peek({ ...charge, cost: shortfall.cost }));
    // Without a known maximum, the store can still tell what a window has spent. It cannot for a token bucket, whose
    // refill rate depends on the maximum.
    const isSpendingKnown =
      maximum !== undefined || (!TRAITS[limit.strategy].refills && (allowed || limiter.offer.has('usage')));
    const isOwners = !!owner.caller || used > 0 || refusals.length > 0;
    const isCounted = isOwners || kinds.size === 0 || kinds.has(owner.kind);
    // Show the key in the clear only if this policy has counted it. What was typed may be another policy's secret key.
    const showKeys =
      limit.showKeys && !owner.budgetDigests && (isOwners || (!!own && !isFingerprint(own.client!)));
    const periodEndMs = computed?.periodsMs?.find((boundaryMs) => boundaryMs > nowMs);
    const view: BudgetView = {
      ...viewOfLimit(charge.policy, kinds, maximum),
      id: charge.scope,
      client: showKeys ? labelUnder({ ...owner, policy: limit }) : owner.label,
      route,
      isUnseen: !isOwners && !(owner.kind === 'address' && kinds.has('address')),
      isMaximumRemembered: maximum !== certain,
      remaining: Number.isFinite(maximum) ? remaining : null,
      spent: isSpendingKnown ? used : null,
      resetAtMs: blockedForMs > 0 ? null : used > 0 ? outcomes[0].risesAtMs : (periodEndMs ?? null),
      retryAfterMs: refused ? refused.limits[0].retryAfterMs : retryAfterMs,
      shortfall,
      blockedForMs,
      blockObstacle: obstacleToBlock(owner, known, isCounted),
      isKeylessOnly: owner.kind === 'address' && !isByIp(limit),
      isOverridable: isCounted && limiter.declaredLimits.some(({ name }) => name === limit.name),
      override: override && viewOfOverride(override, limiter.now()),
    };
    return {
      view,
      known,
      owner,
      charge: { ...charge, policy: { ...charge.policy, showKeys } },
      refusals,
      isDegraded: degraded,
    };
  }
}

/**
 * A policy with a computed window has a budget for each window length. Where this client's own length is known, this
 * drops the duplicate of it, and the budgets of other lengths that are unused.
 */
function withoutOtherLengths(budgets: readonly Budget[]): Budget[] {
  const own = budgets.filter(({ known }) => hasComputedWindow(known.limit)).map(({ view }) => view);
  const isNeedless = ({ id, policy, spent, blockedForMs }: BudgetView): boolean =>
    own.some((view) => view.id === id || (view.policy === policy && !spent && blockedForMs === 0));
  return budgets.filter(({ known, view }) => !known.limit.isOneLength || !isNeedless(view));
}

/**
 * Chooses the label for a report. It prefers a key that `showKeys` lets it show, then a client computed from the
 * `clientFinder`'s request, and last the label of what the operator typed.
 */
export function labelOfSubject({ typed }: Subject, budgets: readonly Budget[]): string {
  const shown = budgets.find(({ view, owner }) => view.client !== owner.label);
  return (shown ?? budgets.find(({ owner }) => owner.caller))?.view.client ?? typed.label;
}

/** Returns a warning for the operator if a change touched policies that are not known to have counted this client. */
export function warningAbout(budgets: readonly Budget[]): string | undefined {
  const counted = budgets.filter(({ view }) => !view.blockObstacle);
  const byPolicy = groupBy(counted.length > 0 ? counted : budgets, ({ view }) => view.policy);
  const unseen = byPolicy.filter((group) => group.every(({ view }) => view.isUnseen)).map(([first]) => first);
  if (unseen.length === 0) return undefined;
  const policies = new Intl.ListFormat('en').format(unseen.map(({ view }) => view.policy));
  return (
    `There was nothing under this ${unseen[0].owner.kind} for ${policies}. ` +
    `${unseen.length > 1 ? 'Each' : 'That'} policy may count by another key, and then this changes nothing there.`
  );
}

/**
 * Finds the calls that cost more than `remaining`, if any. Constant costs come from the routes, and a computed cost
 * from the client's latest refusal.
 */
function shortfallOf(
  { limit, route, uses }: KnownLimit,
  remaining: number,
  refusals: readonly RefusalView[],
): Shortfall | undefined {
  const calls = (uses.length > 0 ? uses : [{ route, limit }]).flatMap(({ route, limit: { cost } }) =>
    typeof cost === 'number' && cost > 0 ? { route, cost } : [],
  );
  const last = refusals.find(
    (each) => each.outcome !== 'unavailable' && each.route === (route ?? each.route),
  );
  // Ignore the refusal if the budget has shrunk since, because a cheaper call must have been admitted after it.
  const refused = last && last.remaining <= remaining ? [last] : [];
  const known = uses.length === 0 && refused.length > 0 ? refused : [...calls, ...refused];
  const tooCostly = known.filter(({ cost }) => cost > remaining);
  if (tooCostly.length === 0) return undefined;
  const cost = Math.min(...tooCostly.map((call) => call.cost));
  const routes = [...new Set(tooCostly.flatMap((call) => call.route ?? []))];
  return { cost, routes, isEveryCall: tooCostly.length === known.length };
}

function obstacleToBlock(
  { label, isExempt }: Owner,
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
