import { ownCopy } from '../../core/own-copy.js';
import { MAX_REQUESTS } from '../../core/policy.js';
import type { CommandKind, Outcome, StoreResult } from '../../core/store.js';
import { Timers } from '../../core/timers.js';
import { budgetKey, type LimitCharge } from '../charge.js';
import { usedOf } from '../decision.js';
import type { LimiterEvents } from '../events.js';
import { type Breaker, hadNoEffect } from './breaker.js';
import { commandOf, isOffCalendar } from './command.js';
import { type Amount, Debt, type DebtEntry } from './debt.js';
import type { LastKnown } from './last-known.js';

/** A round ends before the pause begins, so a slow store gets fewer than these 2,000 budgets a second. */
const BUDGETS_PER_ROUND = 100;
const PAUSE_MS = 50;
const PAUSE_AFTER_FAILURE_MS = 500;

/** How a command that failed may yet turn out. Undefined if it certainly had no effect. */
export type Fate = Promise<StoreResult> | undefined;

export interface BacklogOptions {
  readonly maxKeys: number;
  readonly clock: (() => number) | undefined;
  /** Whether the store has the command `spend`. */
  readonly canSpend: boolean;
}

/** Keeps what this process did without the shared store, and adds it to the store once that answers. */
export class Backlog {
  private readonly debts = new Map<string, Debt>();
  private readonly timers = new Timers();
  /** Goes round the budgets, so that one which keeps failing holds up no other. */
  private cursor = this.debts.values();
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly breaker: Breaker,
    private readonly lastKnown: LastKnown,
    private readonly events: LimiterEvents,
    private readonly options: BacklogOptions,
  ) {}

  get isEmpty(): boolean {
    return this.debts.size === 0;
  }

  /** `charge` has the cost and its `lapsesAtMs`. `index` is its place in the command whose fate is given. */
  addSpending(charge: LimitCharge, fate: Fate, index = 0): void {
    // A lease has a name, so the store takes it only once however often it is told.
    const entry = this.debtOf(charge)?.spend(charge, fate && !charge.leaseId ? 'doubtful' : 'owed');
    if (entry?.state !== 'doubtful') return;
    fate!.then(
      ({ outcomes }) => this.endDoubt(entry, charge, outcomes[index]),
      (error: unknown) => hadNoEffect(error) && this.endDoubt(entry, charge, undefined),
    );
  }

  /** A refund that may have arrived is never sent again, unless it names a lease. */
  addRefund(charge: LimitCharge, fate: Fate): void {
    // A lease may have been renewed until just now.
    if (charge.leaseId)
      this.debtOf(charge)?.refund({ ...charge, lapsesAtMs: this.lastKnown.now() + charge.windowMs });
    else if (!fate) this.debtOf(charge)?.refund(charge);
    else fate.catch((error: unknown) => hadNoEffect(error) && this.addRefund(charge, undefined));
  }

  addBlock(charge: LimitCharge, untilMs: number): void {
    const debt = this.debtOf(charge);
    if (debt) debt.blockedUntilMs = Math.max(debt.blockedUntilMs, untilMs);
  }

  /** Takes a refund out of what the store has not been told, and returns what is left to send it. */
  cancel(refund: LimitCharge): LimitCharge[] {
    const cost = this.debts.get(budgetKey(refund))?.cancel(refund) ?? refund.cost;
    return refund.leaseId ? [refund] : cost > 0 ? [{ ...refund, cost }] : [];
  }

  forget(charge: LimitCharge): void {
    this.debts.delete(budgetKey(charge));
  }

  /** Tells the store of these budgets now, so that it can decide on them. Undefined if it knows all. */
  payFor(charges: readonly LimitCharge[]): Promise<unknown> | undefined {
    const debts = charges.flatMap((charge) => this.debts.get(budgetKey(charge)) ?? []);
    return debts.length > 0 ? Promise.all(debts.map((debt) => this.pay(debt))) : undefined;
  }

  /** Pays round after round with no pause, while the store is up and `mayGoOn`. */
  async drain(mayGoOn: () => boolean): Promise<void> {
    while (!this.isEmpty && !this.breaker.outage && mayGoOn()) {
      if ((await this.payRound()).includes(false)) return;
    }
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  /** The store has answered late. Whatever it has beyond what was admitted here goes back. */
  private endDoubt(entry: DebtEntry, charge: LimitCharge, outcome: Outcome | undefined): void {
    const { state } = entry;
    entry.state = 'owed';
    if (!outcome?.lapsesAtMs) return;
    const excess = state === 'added' ? charge.cost : state === 'doubtful' ? entry.refunded : 0;
    entry.cost = entry.refunded = 0;
    if (excess > 0) this.addRefund({ ...charge, cost: excess, lapsesAtMs: outcome.lapsesAtMs }, undefined);
    if (state !== 'added') this.events.emit('spent', charge, outcome);
  }

  private debtOf(charge: LimitCharge): Debt | undefined {
    const key = budgetKey(charge);
    let debt = this.debts.get(key);
    if (debt || this.isClosed || this.debts.size >= this.options.maxKeys) return debt;
    this.debts.set(ownCopy(key), (debt = new Debt(charge)));
    this.scheduleRound(PAUSE_MS);
    return debt;
  }

  private scheduleRound(pauseMs: number): void {
    this.timer ??= this.timers.after(pauseMs, async () => {
      const results = await this.payRound();
      this.timer = undefined;
      if (!this.isEmpty && !this.isClosed)
        this.scheduleRound(
          results.length === 0 || results.includes(true) ? PAUSE_MS : PAUSE_AFTER_FAILURE_MS,
        );
    });
  }

  /** Resolves to whether each payment went well. In an outage it only drops what has lapsed. */
  private async payRound(): Promise<boolean[]> {
    const payments: Promise<void>[] = [];
    for (let count = Math.min(BUDGETS_PER_ROUND, this.debts.size); count > 0; count--) {
      const debt = this.cursor.next().value ?? (this.cursor = this.debts.values()).next().value!;
      if (this.breaker.outage) this.tidy(debt);
      else payments.push(this.pay(debt));
    }
    return (await Promise.allSettled(payments)).map(({ status }) => status === 'fulfilled');
  }

  private tidy(debt: Debt): void {
    debt.dropLapsed(this.lastKnown.now());
    const key = budgetKey(debt.charge);
    if (debt.isEmpty && !debt.paying && this.debts.get(key) === debt) this.debts.delete(key);
  }

  /** Checks that are decided here meanwhile add to the debt, so it goes on until nothing is left. */
  private pay(debt: Debt): Promise<void> {
    const payAll = async (): Promise<void> => {
      for (this.tidy(debt); !debt.isEmpty; this.tidy(debt)) {
        await Promise.all(debt.refunds.splice(0).map((entry) => this.payRefund(debt, entry)));
        await this.paySpending(debt);
        await this.payBlock(debt);
      }
    };
    return (debt.paying ??= Promise.resolve()
      .then(payAll)
      .finally(() => {
        debt.paying = undefined;
        this.tidy(debt);
      }));
  }

  private async payRefund({ charge }: Debt, amount: Amount): Promise<void> {
    const refund = { ...charge, ...amount };
    await this.send('refund', refund, (fate) => this.addRefund(refund, fate));
  }

  private async paySpending(debt: Debt): Promise<void> {
    const { charge } = debt;
    if (debt.spent.length === 0) return;
    if (charge.leaseId) {
      const places = debt.spent.splice(0).filter(({ cost, refunded }) => cost > refunded);
      await Promise.all(places.map(({ cost, leaseId }) => this.payPlace(debt, { ...charge, cost, leaseId })));
      return;
    }
    const stored = await this.lookIfNeeded(debt);
    // What it showed is too high by a refund that came meanwhile, so that goes first.
    if (debt.refunds.length > 0) return;
    debt.dropLapsed(this.lastKnown.now());
    const usedThere = stored ? usedOf(charge, stored) : Infinity;
    const spending = { ...charge, ...debt.takeSpent(this.lastKnown.usedOf(charge), usedThere) };
    if (spending.cost < 0) debt.refund({ ...spending, cost: -spending.cost });
    if (spending.cost <= 0) return;

    const keep = (fate: Fate): void => this.addSpending(spending, fate);
    const outcome = this.options.canSpend
      ? await this.send('spend', spending, keep)
      : await this.send('consume', asFitting(spending, stored!), keep);
    this.events.emit('spent', spending, outcome);
  }

  private async payPlace(debt: Debt, place: LimitCharge): Promise<void> {
    // It stays in the debt while it is in flight, so that a release can still cancel it there.
    const entry = debt.spend(place, 'owed');
    await this.send('spend', { ...place, lapsesAtMs: 0 });
    entry.cost = 0;
  }

  /** How the budget stands in the store, where that is needed to tell what to add. */
  private async lookIfNeeded({ charge, hasDoubts }: Debt): Promise<Outcome | undefined> {
    // The store's count includes checks that are still in flight, and the one here must too.
    if (hasDoubts) await this.breaker.drain();
    return hasDoubts || !this.options.canSpend
      ? this.send('peek', { ...charge, cost: 0, lapsesAtMs: 0 })
      : undefined;
  }

  private async payBlock(debt: Debt): Promise<void> {
    const untilMs = debt.blockedUntilMs;
    const blockMs = untilMs - this.lastKnown.now();
    if (blockMs > 0) await this.send('block', { ...debt.charge, blockMs });
    if (debt.blockedUntilMs === untilMs) debt.blockedUntilMs = 0;
  }

  private async send(kind: CommandKind, charge: LimitCharge, keep?: (fate: Fate) => void): Promise<Outcome> {
    const command = commandOf(kind, [charge], this.options.clock);
    const result = await this.breaker.executeAside(command).catch((error: unknown) => {
      keep?.(this.breaker.fateOf(command));
      throw error;
    });
    return isOffCalendar(command, result) ? this.send(kind, charge, keep) : result.outcomes[0];
  }
}

/** For a store without `spend`. A window takes any cost under a higher maximum; a bucket would refill faster. */
function asFitting(charge: LimitCharge, { remaining }: Outcome): LimitCharge {
  const terms =
    charge.strategy === 'tokenBucket' ? { cost: Math.min(charge.cost, remaining) } : { limit: MAX_REQUESTS };
  return { ...charge, ...terms, blockMs: 0, lapsesAtMs: 0 };
}
