import { Inject, Injectable } from '@nestjs/common';
import { hasComputedWindow, nearestMaximum } from '../../../core/policy.js';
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

/** One of a client's budgets, as the page shows it, and a charge that reaches it. */
export interface Budget {
  readonly view: BudgetView;
  readonly known: KnownLimit;
  readonly owner: Owner;
  readonly charge: LimitCharge;
  readonly refusals: readonly RefusalView[];
  readonly isDegraded: boolean;
}

/** Asks the store how a client stands under every limit. */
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
    // The budgets of a `perRoute` policy all have that policy's refusals.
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

  /** Those under one policy, or under all. */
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
    // A function that needs more than the stand-in has leaves the maximum to be found as without one.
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
    // With no maximum, a window still tells what was spent. A bucket does not: it refills by its maximum.
    const isSpendingKnown =
      maximum !== undefined || (limit.strategy !== 'tokenBucket' && (allowed || limiter.offer.has('usage')));
    const isOwners = !!owner.caller || used > 0 || refusals.length > 0;
    const isCounted = isOwners || kinds.size === 0 || kinds.has(owner.kind);
    // What was typed may be a secret that belongs to another policy, so it is shown only if this one counts it.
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

/** Where a customer's own window could be computed, the policy's other lengths matter only if they are in use. */
function withoutOtherLengths(budgets: readonly Budget[]): Budget[] {
  const own = budgets.filter(({ known }) => hasComputedWindow(known.limit)).map(({ view }) => view);
  const isNeedless = ({ id, policy, spent, blockedForMs }: BudgetView): boolean =>
    own.some((view) => view.id === id || (view.policy === policy && !spent && blockedForMs === 0));
  return budgets.filter(({ known, view }) => !known.limit.isOneLength || !isNeedless(view));
}

/** A key that may be shown names a client best. The text that a finder was given is no client's key. */
export function labelOfSubject({ typed }: Subject, budgets: readonly Budget[]): string {
  const shown = budgets.find(({ view, owner }) => view.client !== owner.label);
  return (shown ?? budgets.find(({ owner }) => owner.caller))?.view.client ?? typed.label;
}

/** What to tell the operator of a change to budgets that the client is not known to use. */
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

/** The cheapest call that costs more than is left. A computed cost is known only from a refusal. */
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
  // If less is left than at that refusal, a cheaper call has been admitted since.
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
