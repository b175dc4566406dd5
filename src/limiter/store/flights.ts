import type { Charge, CommandKind, StoreCommand } from '../../core/store.js';
import { hashOf, ScopeIds } from '../../stores/memory/hashing.js';

/** What is under way on one budget, and what has happened to it since. */
export class BudgetTraffic {
  commands = 0;
  /** What those commands would spend. */
  cost = 0;
  /** The last `Flights.version` at which it changed here, and at which it was charged without the store. */
  changedAt = 0;
  chargedAloneAt = 0;

  constructor(readonly id: number) {}
}

/** One command on its way to the store and back. */
export interface Flight {
  readonly version: number;
  /** For each of its charges. */
  readonly traffic: readonly BudgetTraffic[];
}

/** Knows which budgets have commands in flight, so that an answer can be told from the news that overtook it. */
export class Flights {
  /** By a hash, which costs a check less than a key would. Budgets that share one only look busier. */
  private readonly byBudget = new Map<number, BudgetTraffic>();
  private readonly scopeIds = new ScopeIds();
  private version = 0;

  begin({ kind, charges }: StoreCommand): Flight {
    const traffic = charges.map((charge) => {
      const id = this.idOf(charge);
      let budget = this.byBudget.get(id);
      if (!budget) this.byBudget.set(id, (budget = new BudgetTraffic(id)));
      budget.commands++;
      if (spends(kind)) budget.cost += charge.cost;
      return budget;
    });
    return { version: this.version, traffic };
  }

  end({ traffic }: Flight, { kind, charges }: StoreCommand): void {
    traffic.forEach((budget, index) => {
      if (spends(kind)) budget.cost -= charges[index].cost;
      if (--budget.commands === 0) this.byBudget.delete(budget.id);
    });
  }

  noteAnswer(budget: BudgetTraffic): void {
    budget.changedAt = ++this.version;
  }

  noteChangeHere(charge: Charge, kind: CommandKind): void {
    const budget = this.byBudget.get(this.idOf(charge));
    if (!budget) return;
    budget.changedAt = ++this.version;
    if (spends(kind)) budget.chargedAloneAt = this.version;
  }

  private idOf({ scope, client }: Charge): number {
    // Small enough for V8 to keep unboxed.
    return hashOf(client, this.scopeIds.of(scope)) >> 1;
  }
}

function spends(kind: CommandKind): boolean {
  return kind === 'consume' || kind === 'spend';
}
