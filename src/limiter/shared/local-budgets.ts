import { ownCopy } from '../../core/own-copy.js';
import type { Limit } from '../../core/policy.js';
import type { LimitCharge } from '../charges/charge.js';
import { LocalBudget } from './local-budget.js';

/**
 * Holds every `LocalBudget`, by scope and client. A budget is removed when it has no pending operation, cached
 * refusal or prefetched unit, so the table is usually empty.
 */
export class LocalBudgets {
  /** How many budgets have an operation or a block that has not been written to the store. */
  pendingCount = 0;

  private readonly byScope = new Map<string, Map<string, LocalBudget>>();
  private readonly lastTerms = new WeakMap<Limit, LimitCharge>();

  find({ scope, client }: LimitCharge): LocalBudget | undefined {
    return this.byScope.size === 0 ? undefined : this.byScope.get(scope)?.get(client);
  }

  /**
   * Returns the charge's budget, creating it if necessary. Pass a new one to `change`, which removes it if it
   * stays empty.
   */
  findOrAdd(charge: LimitCharge): LocalBudget {
    const { scope } = charge;
    const budgets = this.byScope.get(scope) ?? this.byScope.set(scope, new Map()).get(scope)!;
    let budget = budgets.get(charge.client);
    if (budget) return budget;
    const client = ownCopy(charge.client);
    budgets.set(client, (budget = new LocalBudget(this.termsOf(charge), client)));
    return budget;
  }

  /**
   * Runs `change` on a budget, then updates `pendingCount` and removes the budget if it holds nothing. Every
   * change to a budget must go through this method.
   */
  change<T>(budget: LocalBudget, change: (budget: LocalBudget) => T): T {
    const wasPending = budget.isPending;
    const result = change(budget);
    this.pendingCount += Number(budget.isPending) - Number(wasPending);
    const budgets = budget.isIdle ? this.byScope.get(budget.terms.scope) : undefined;
    if (budgets?.get(budget.client) === budget) budgets.delete(budget.client);
    if (budgets?.size === 0) this.byScope.delete(budget.terms.scope);
    return result;
  }

  /**
   * Yields the budgets with unwritten changes, oldest first within each scope, including any added during the
   * iteration.
   */
  *pending(): Generator<LocalBudget, undefined> {
    for (const budgets of this.byScope.values())
      for (const budget of budgets.values()) if (budget.isPending) yield budget;
  }

  /**
   * Returns a copy of the charge without its client and cost. It is cached, so that all budgets of a scope
   * share one object.
   */
  private termsOf(charge: LimitCharge): LimitCharge {
    let terms = this.lastTerms.get(charge.policy);
    if (terms?.scope === charge.scope) return terms;
    const { policy, scope, strategy, limit, windowMs, shadow, resolutionMs, blockStepsMs, resetsAfterBlock } =
      charge;
    const rule = {
      policy,
      scope,
      strategy,
      limit,
      windowMs,
      shadow,
      resolutionMs,
      blockStepsMs,
      resetsAfterBlock,
    };
    this.lastTerms.set(policy, (terms = { ...rule, client: '', cost: 0, blockMs: 0, lapsesAtMs: 0 }));
    return terms;
  }
}
