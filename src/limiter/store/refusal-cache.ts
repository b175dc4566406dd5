import { ownCopy } from '../../core/own-copy.js';
import type { Charge, Outcome, StoreCommand, StoreResult } from '../../core/store.js';
import { budgetKey } from '../charge.js';

/** The longest that a change made on another node can go unseen. */
const MAX_AGE_MS = 1000;
const MAX_BUDGETS = 10_000;
const MAX_REFUSALS_PER_BUDGET = 8;

/** Where the cache gets its answers. */
interface Source {
  /** The time that timeouts are counted in. */
  readonly nowMs: number;
  /** A caller that has already waited gives the `nowMs` at which it began. */
  execute(command: StoreCommand, sinceMs?: number): Promise<StoreResult>;
}

/** What a charge asks of its budget. It leaves out the client, which may hold on to a whole request body. */
type Terms = Pick<Charge, 'limit' | 'cost' | 'blockMs' | 'shadow'>;

/** How a budget answered one charge of a refused command. Nothing was spent, so it stays true for a while. */
interface Remembered {
  readonly terms: Terms;
  readonly outcome: Outcome;
  /** By the store's clock: when it was decided, and when time alone would change it. */
  readonly decidedAtMs: number;
  readonly changesAtMs: number;
  /** By `performance.now()`. The store decided between the two. */
  readonly askedAtMs: number;
  readonly answeredAtMs: number;
}

interface Entry {
  remembered: Remembered[];
  /** When this process last changed the budget. An answer to an earlier question may be out of date. */
  readonly changedAtMs: number;
  /** The question in flight for a refusal that has grown old. */
  renewal?: Promise<unknown>;
}

/** Repeats a shared store's refusals for as long as they must still hold, so that a flood stays in the process. */
export class RefusalCache {
  private readonly entries = new Map<string, Entry>();
  private clearedAtMs = -Infinity;

  constructor(private readonly store: Source) {}

  execute(command: StoreCommand): StoreResult | Promise<StoreResult> {
    if (command.kind === 'peek') return this.store.execute(command);
    if (command.kind !== 'consume') return this.change(command);

    const remembered = this.recall(command);
    if (!remembered) return this.askAndLearn(command);
    return replay(remembered, command.nowMs) ?? this.renew(command);
  }

  forgetAll(charges: readonly Charge[]): void {
    for (const charge of charges) this.forget(charge, performance.now());
  }

  /** Forgets twice: a check that was already on its way may be answered from before the change. */
  private async change(command: StoreCommand): Promise<StoreResult> {
    this.forgetAll(command.charges);
    return this.store.execute(command).finally(() => this.forgetAll(command.charges));
  }

  /** A refusal has grown old. One request of the flood asks again, and the others wait for what it learns. */
  private async renew(command: StoreCommand): Promise<StoreResult> {
    const entry = this.entries.get(budgetKey(command.charges[0]))!;
    if (!entry.renewal) {
      const answer = this.askAndLearn(command).finally(() => (entry.renewal = undefined));
      entry.renewal = answer;
      return answer;
    }
    const sinceMs = this.store.nowMs;
    await entry.renewal;
    const remembered = this.recall(command);
    return (remembered && replay(remembered, command.nowMs)) ?? this.askAndLearn(command, sinceMs);
  }

  private askAndLearn(command: StoreCommand, sinceMs?: number): Promise<StoreResult> {
    const learn = this.learnAll.bind(this, command.charges, performance.now());
    return this.store.execute(command, sinceMs).then(learn);
  }

  private learnAll(charges: readonly Charge[], askedAtMs: number, result: StoreResult): StoreResult {
    const { outcomes, nowMs } = result;
    let isRefused = false;
    for (let i = 0; i < charges.length; i++) isRefused ||= refuses(charges[i], outcomes[i]);
    if (!isRefused && this.entries.size === 0) return result;
    for (let i = 0; i < charges.length; i++) {
      if (isRefused) this.learn(charges[i], outcomes[i], nowMs, askedAtMs);
      else if (this.entries.has(budgetKey(charges[i]))) this.forget(charges[i], askedAtMs);
    }
    return result;
  }

  /** What is remembered of each charge, if all are known and one of them refuses. */
  private recall({ charges }: StoreCommand): Remembered[] | undefined {
    if (this.entries.size === 0) return undefined;
    const found: Remembered[] = [];
    for (const charge of charges) {
      const match = this.entries
        .get(budgetKey(charge))
        ?.remembered.find((old) => sameTerms(old.terms, charge));
      if (!match) return undefined;
      found.push(match);
    }
    return found.some(({ terms, outcome }) => refuses(terms, outcome)) ? found : undefined;
  }

  private learn(charge: Charge, outcome: Outcome, decidedAtMs: number, askedAtMs: number): void {
    const entry = this.entries.get(budgetKey(charge)) ?? this.forget(charge, -Infinity);
    // The budget has changed since the question was asked, so the answer may already be wrong.
    if (askedAtMs <= Math.max(entry.changedAtMs, this.clearedAtMs)) return;
    const changesAtMs = Math.min(outcome.risesAtMs || Infinity, outcome.retryAtMs || Infinity);
    // This refusal may have started a block, which makes the answers for other costs wrong unless they show it.
    const mayBlock = charge.blockMs > 0 && !outcome.fits;
    const others = entry.remembered.filter(
      (old) => !sameTerms(old.terms, charge) && (!mayBlock || holdsInBlock(old.outcome, outcome.risesAtMs)),
    );
    const terms = { limit: charge.limit, cost: charge.cost, blockMs: charge.blockMs, shadow: charge.shadow };
    const latest = { terms, outcome, decidedAtMs, changesAtMs, askedAtMs, answeredAtMs: performance.now() };
    // Two refusals can change at a moment that no outcome tells: a cost that can never fit starts a new block
    // once the last is forgotten, and a place comes free whenever some work ends.
    const isUnpredictable =
      (mayBlock && changesAtMs === Infinity) || (charge.strategy === 'concurrency' && !outcome.fits);
    entry.remembered = isUnpredictable ? others : [latest, ...others].slice(0, MAX_REFUSALS_PER_BUDGET);
  }

  /** Forgets what was remembered of a budget, and notes when it changed. */
  private forget(charge: Charge, changedAtMs: number): Entry {
    if (this.entries.size >= MAX_BUDGETS) {
      this.entries.clear();
      this.clearedAtMs = performance.now();
    }
    const key = budgetKey(charge);
    const entry = {
      remembered: [],
      changedAtMs: Math.max(changedAtMs, this.entries.get(key)?.changedAtMs ?? changedAtMs),
    };
    this.entries.set(ownCopy(key), entry);
    return entry;
  }
}

/** The store's answer as it would be now, unless time may have changed it. */
function replay(remembered: readonly Remembered[], clockMs: number | undefined): StoreResult | undefined {
  const realMs = performance.now();
  let nowMs = 0;
  for (const { decidedAtMs, changesAtMs, askedAtMs, answeredAtMs } of remembered) {
    // The store decided at some moment between the question and the answer, so its time now is known only
    // between two bounds. The later tells when to stop repeating. Waits are quoted from the earlier, so that
    // none is too short.
    const earliestMs = clockMs ?? decidedAtMs + Math.floor(realMs - answeredAtMs);
    const latestMs = clockMs ?? decidedAtMs + Math.ceil(realMs - askedAtMs);
    const ageMs = Math.max(realMs - askedAtMs, latestMs - decidedAtMs);
    if (ageMs >= MAX_AGE_MS || earliestMs < decidedAtMs || latestMs >= changesAtMs) return undefined;
    nowMs = Math.max(nowMs, earliestMs);
  }
  return { nowMs, outcomes: remembered.map(({ outcome }) => outcome) };
}

function refuses({ shadow }: Terms, outcome: Outcome): boolean {
  return !outcome.fits && !shadow;
}

/** Whether a block that ends at `endMs` leaves this outcome as it is. */
function holdsInBlock({ remaining, risesAtMs, retryAtMs }: Outcome, endMs: number): boolean {
  return remaining === 0 && risesAtMs === endMs && retryAtMs >= endMs;
}

function sameTerms(a: Terms, b: Terms): boolean {
  return a.limit === b.limit && a.cost === b.cost && a.blockMs === b.blockMs && a.shadow === b.shadow;
}
