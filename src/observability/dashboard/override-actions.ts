import { Inject, Injectable } from '@nestjs/common';
import { invalid, RateLimitConfigError } from '../../core/errors.js';
import { parseOption, text, toMs } from '../../core/options.js';
import { largestMaximum, nearestMaximum } from '../../core/policy.js';
import { type Override, parseOverrideOptions } from '../../limiter/overrides/override.js';
import type { OverrideTarget } from '../../limiter/overrides/overrides.js';
import { ClientReports, warningAbout } from './budgets/client-reports.js';
import { Subjects } from './budgets/subjects.js';
import { assertNamesClient, parseQuery, QUERY_LOCATION } from './client-query.js';
import { SharedFigures } from './figures/shared-figures.js';
import { viewOfOverride } from './limit-view.js';
import { LimiterPort } from './limiter-port.js';
import { assertOverridesSpareOperator } from './lockout.js';
import type { OverrideList } from './views.js';

const LISTED_OVERRIDES = 200;

/** The client that an override is for, and any warning about that choice. A `target` of null means everyone. */
interface Choice {
  readonly target: OverrideTarget | null;
  readonly warning?: string;
}

/** Lists, sets and removes overrides. A `client` of null stands for everyone. */
@Injectable()
export class OverrideActions {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(SharedFigures) private readonly figures: SharedFigures,
    @Inject(Subjects) private readonly subjects: Subjects,
    @Inject(ClientReports) private readonly reports: ClientReports,
  ) {}

  list(): OverrideList {
    // Sort the overrides so that every process lists them alike. Otherwise rows would jump behind a load balancer.
    const orderOf = ({ client, policy }: Override): string => `${client ?? ''} ${policy}`;
    const all = this.limiter.overrides.all.sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));
    return {
      policies: this.policyNames(),
      listed: all.slice(0, LISTED_OVERRIDES).map((override) => viewOfOverride(override, this.limiter.now())),
      total: all.length,
    };
  }

  async set(body: unknown, req: object): Promise<OverrideList> {
    assertNamesClient(body);
    const { client, asKey, listed, policy, ...options } = body;
    const limit = this.limiter.declaredLimits.find(({ name }) => name === policy);
    if (!limit)
      throw invalid('policy', policy, QUERY_LOCATION, `Use one of ${this.policyNames().join(', ')}.`);
    const terms = parseOverrideOptions(options, QUERY_LOCATION);
    const { maxRequests, seconds } = terms;
    if (nearestMaximum(limit, maxRequests) !== maxRequests)
      throw invalid(
        'maxRequests',
        maxRequests,
        QUERY_LOCATION,
        `This policy takes at most ${largestMaximum(limit)}.`,
      );

    const all = await this.limiter.overrides.list();
    const { target, warning } =
      (listed ? listedIn(all, limit.name, client) : undefined) ??
      (await this.choose(limit.name, { client, asKey, listed }));
    const expiresAtMs = seconds && this.limiter.now() + toMs(seconds);
    const added = { policy: limit.name, digest: target?.digest ?? null, maxRequests, expiresAtMs };
    assertOverridesSpareOperator(this.limiter, req, [added, ...without(all, limit.name, target)]);
    await this.limiter.overrides.set(limit, target, terms, QUERY_LOCATION);
    return { ...this.list(), warning };
  }

  /** Removes an override. Its policy does not have to exist, because a deploy may have renamed it. */
  async clear(body: unknown, req: object): Promise<OverrideList> {
    assertNamesClient(body);
    const { client, asKey, listed } = body;
    const policy = parseOption(text, 'policy', body.policy, QUERY_LOCATION);
    const all = await this.limiter.overrides.list();
    const { target } =
      (asKey ? undefined : listedIn(all, policy, client)) ??
      (await this.choose(policy, { client, asKey, listed }));
    const others = without(all, policy, target);
    assertOverridesSpareOperator(this.limiter, req, others);
    await this.limiter.overrides.clear(policy, target, QUERY_LOCATION);
    return {
      ...this.list(),
      warning: others.length < all.length ? undefined : 'There was no such override.',
    };
  }

  private policyNames(): string[] {
    return [...new Set(this.limiter.declaredLimits.map(({ name }) => name))];
  }

  private async choose(policy: string, query: Record<string, unknown>): Promise<Choice> {
    if (query.client === null) return { target: null };
    const figures = await this.figures.all();
    const subject = await this.subjects.find(parseQuery(query), figures);
    const budgets = await this.reports.budgetsOf(subject, figures, policy);
    const best = budgets.find(({ view }) => !view.isUnseen) ?? budgets.at(0);
    if (best)
      return {
        target: { digest: best.owner.digest, label: best.view.client },
        warning: warningAbout(budgets),
      };
    if (!subject.standIn) return { target: subject.typed, warning: 'That policy may count by another key.' };
    throw new RateLimitConfigError(
      `Nothing was changed: the policy ${JSON.stringify(policy)} counts by something that is not known of this ` +
        'customer, such as an address. Look that up instead.',
    );
  }
}

function listedIn(overrides: readonly Override[], policy: string, label: unknown): Choice | undefined {
  const { digest, client } = overrides.find((each) => each.policy === policy && each.client === label) ?? {};
  return digest && client ? { target: { digest, label: client } } : undefined;
}

function without(overrides: readonly Override[], policy: string, target: OverrideTarget | null): Override[] {
  return overrides.filter((each) => each.policy !== policy || each.digest !== (target?.digest ?? null));
}
