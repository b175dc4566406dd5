import { ownCopy } from '../../core/own-copy.js';
import type { Limit } from '../../core/policy.js';
import type { LimitCharge } from '../charges/charge.js';
import { LocalBudget } from './local-budget.js';

/** The one table of `LocalBudget`s. It has only those that hold something, so a healthy process finds it empty. */
export class LocalBudgets {
  /** How many budgets have something that the store has yet to be told. */
  pendingCount = 0;

  private readonly byScope = new Map<string, Map<string, LocalBudget>>();
  private readonly lastTerms = new WeakMap<Limit, LimitCharge>();

  find({ scope, client }: LimitCharge): LocalBudget | undefined {
    return this.byScope.size === 0 ? undefined : this.byScope.get(scope)?.get(client);
  }

  /** The budget of a charge. One that is new must be passed to `change`, which drops it if it stays empty. */
  findOrAdd(charge: LimitCharge): LocalBudget {
    const { scope, limit } = charge;
    const budgets = this.byScope.get(scope) ?? this.byScope.set(scope, new Map()).get(scope)!;
    let budget = budgets.get(charge.client);
    if (budget) return budget;
    const client = ownCopy(charge.client);
    budgets.set(client, (budget = new LocalBudget(this.termsOf(charge), client, limit)));
    return budget;
  }

  /** Every change to a budget goes through here, which keeps the count and drops a budget that holds nothing. */
  change<T>(budget: LocalBudget, change: (budget: LocalBudget) => T): T {
    const wasPending = budget.isPending;
    const result = change(budget);
    this.pendingCount += Number(budget.isPending) - Number(wasPending);
    const budgets = budget.isIdle ? this.byScope.get(budget.terms.scope) : undefined;
    if (budgets?.get(budget.client) === budget) budgets.delete(budget.client);
    if (budgets?.size === 0) this.byScope.delete(budget.terms.scope);
    return result;
  }

  /** The pending budgets, oldest first within each scope. Those that are added meanwhile are included. */
  *pending(): Generator<LocalBudget, undefined> {
    for (const budgets of this.byScope.values())
      for (const budget of budgets.values()) if (budget.isPending) yield budget;
  }

  /** A charge's fields but for those of its client, shared so that a budget costs little memory. */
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
