import type { Charge, CommandKind, StoreCommand } from '../../core/store.js';
import { hashOf, ScopeIds } from '../../stores/memory/hashing.js';

/** What is under way on one budget, and what has happened to it since. */
interface BudgetTraffic {
  readonly id: number;
  commands: number;
  /** What those commands would spend. */
  cost: number;
  /** The last `Flights.version` at which it changed here, and at which it was charged without the store. */
  changedAt: number;
  chargedAloneAt: number;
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
    const traffic = new Array<BudgetTraffic>(charges.length);
    for (let i = 0; i < charges.length; i++) {
      const id = this.idOf(charges[i]);
      let budget = this.byBudget.get(id);
      if (!budget)
        this.byBudget.set(id, (budget = { id, commands: 0, cost: 0, changedAt: 0, chargedAloneAt: 0 }));
      budget.commands++;
      if (spends(kind)) budget.cost += charges[i].cost;
      traffic[i] = budget;
    }
    return { version: this.version, traffic };
  }

  end({ traffic }: Flight, { kind, charges }: StoreCommand): void {
    for (let i = 0; i < traffic.length; i++) {
      if (spends(kind)) traffic[i].cost -= charges[i].cost;
      if (--traffic[i].commands === 0) this.byBudget.delete(traffic[i].id);
    }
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
