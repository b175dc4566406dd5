import { Inject, Injectable } from '@nestjs/common';
import { invalid } from '../../core/errors.js';
import { parseOption, text } from '../../core/options.js';
import type { Limiter } from '../../limiter/limiter.js';
import { type Override, parseOverrideOptions } from '../../limiter/overrides/override.js';
import type { OverrideTarget } from '../../limiter/overrides/overrides.js';
import type { RouteTable } from '../../nest/routes/route-table.js';
import { declaredPolicies, DecisionCounter } from '../decision-counter.js';
import { Subjects } from './budgets/subjects.js';
import { assertNamesClient, parseQuery, QUERY_PLACE } from './client-query.js';
import { SharedFigures } from './figures/shared-figures.js';
import { assertNoLockout } from './lockout.js';
import type { OverrideList, OverrideView } from './views.js';

const LISTED_OVERRIDES = 200;

/** Lists, sets and removes overrides. A `client` of null stands for everyone. */
@Injectable()
export class OverrideActions {
  private readonly limiter: Limiter;
  private readonly table: RouteTable;

  constructor(
    @Inject(DecisionCounter) { limiter, table }: DecisionCounter,
    @Inject(SharedFigures) private readonly figures: SharedFigures,
    @Inject(Subjects) private readonly subjects: Subjects,
  ) {
    this.limiter = limiter;
    this.table = table;
  }

  list(): OverrideList {
    const { overrides, ledger } = this.limiter;
    // Every process must give the same order, or the rows would change places behind a load balancer.
    const orderOf = ({ client, policy }: Override): string => `${client ?? ''} ${policy}`;
    const all = overrides.all.sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));
    return {
      policies: declaredPolicies(this.limiter),
      listed: all.slice(0, LISTED_OVERRIDES).map((override) => viewOfOverride(override, ledger.now())),
      total: all.length,
    };
  }

  async set(body: unknown, req: object): Promise<OverrideList> {
    assertNamesClient(body);
    const { client, asKey, policy, ...options } = body;
    const names = declaredPolicies(this.limiter);
    if (!names.includes(policy as string))
      throw invalid('policy', policy, QUERY_PLACE, `Use one of ${names.join(', ')}.`);
    const limit = this.limiter.policies.find(policy as string, QUERY_PLACE);
    const terms = parseOverrideOptions(options, QUERY_PLACE);
    const target = await this.targetOf(client, asKey);
    if (terms.maxRequests === 0) assertNoLockout(this.table, req, target?.label ?? null, [limit.name]);
    await this.limiter.overrides.set(limit, target, terms, QUERY_PLACE);
    return this.list();
  }

  /** The policy need not exist: a deploy may have renamed it. */
  async clear(body: unknown): Promise<OverrideList> {
    assertNamesClient(body);
    const policy = parseOption(text, 'policy', body.policy, QUERY_PLACE);
    await this.limiter.overrides.clear(policy, await this.targetOf(body.client, body.asKey), QUERY_PLACE);
    return this.list();
  }

  private async targetOf(client: unknown, asKey: unknown): Promise<OverrideTarget | null> {
    if (client === null) return null;
    const { digest, label } = this.subjects.typed(parseQuery({ client, asKey }), await this.figures.all());
    return { digest, label };
  }
}

export function viewOfOverride(
  { policy, client, maxRequests, expiresAtMs, reason }: Override,
  nowMs: number,
): OverrideView {
  return {
    policy,
    client,
    maxRequests: maxRequests === Infinity ? null : maxRequests,
    leftMs: expiresAtMs === undefined ? null : expiresAtMs - nowMs,
    reason: reason ?? null,
  };
}
