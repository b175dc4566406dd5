import type { StoreUnavailableError } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import type { CommandKind, RateLimitStore, StoreResult } from '../../core/store.js';
import { MemoryStore } from '../../stores/memory/memory-store.js';
import { distinct, type LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import type { Adjustment, LimiterEvents } from '../reporting/events.js';
import { Leases } from './leases.js';
import { Prefetcher } from '../prefetch/prefetcher.js';
import type { ReceiptLine } from '../charges/receipt.js';
import { executeInMemory } from './command.js';
import { LastKnown } from '../shared/last-known.js';
import { LocalBudgets } from '../shared/local-budgets.js';
import { SharedStore, type SharedStoreOptions } from '../shared/shared-store.js';

/** The parts that only a shared store needs. */
interface Shared {
  readonly store: SharedStore;
  readonly lastKnown: LastKnown;
  readonly budgets: LocalBudgets;
  readonly prefetcher: Prefetcher;
}

/**
 * Spends from budgets, refunds them and adjusts them, in memory or in a shared store. With the memory store,
 * `consume` and `peek` return synchronously.
 */
export class Ledger {
  private readonly shared: Shared | undefined;
  /** Without a shared store, this holds the budgets. With one, it holds this process's last known copy of them. */
  private readonly memory: MemoryStore;
  private readonly leases: Leases;
  /** Refunds and other work in progress that `flush` must wait for, since whoever started it may not await it. */
  private readonly tracked = new Set<Promise<unknown>>();

  constructor(
    store: RateLimitStore | undefined,
    private readonly options: SharedStoreOptions,
    private readonly events: LimiterEvents,
  ) {
    const warn = (message: string): void => void events.emit('warning', message);
    this.shared = store && this.createSharedParts(store, new LastKnown(options.maxKeys, options.clock, warn));
    this.memory = this.shared?.lastKnown.memory ?? new MemoryStore(options.maxKeys, options.clock, warn);
    this.leases = new Leases((place) => this.renew(place), events);
  }

  get isShared(): boolean {
    return this.shared !== undefined;
  }

  /** The shared store's storage for records, if it has any. Each call to it settles within `storeTimeoutMs`. */
  get records(): RecordStore | undefined {
    return this.shared?.store.records;
  }

  /** The error that describes the current outage. Undefined while the shared store is up. */
  get outage(): StoreUnavailableError | undefined {
    return this.shared?.store.outage;
  }

  get budgetsInMemory(): number {
    return this.memory.size;
  }

  /** How many budgets have changes that have not yet reached the shared store. */
  get pendingBudgets(): number {
    return this.shared?.budgets.pendingCount ?? 0;
  }

  /** Returns this process's best estimate of the store's current time, in Unix ms. */
  now(): number {
    return this.shared?.lastKnown.now() ?? this.options.clock?.() ?? Date.now();
  }

  async open(): Promise<void> {
    await this.shared?.store.open();
  }

  /**
   * Spends the charges if all of them fit, and starts renewing any concurrency places. No two may share a
   * budget.
   */
  consume(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const decision = this.shared
      ? this.shared.prefetcher.consume(charges)
      : new Decision(charges, this.inMemory('consume', charges), 'store');
    return charges.some(hasLease) ? this.holdPlaces(decision) : decision;
  }

  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    if (!this.shared) return this.recall(charges);
    const { store, prefetcher } = this.shared;
    return prefetcher.withoutStock(charges, (sinceMs) => store.decide('peek', charges, sinceMs));
  }

  /**
   * Answers like `peek`, but from this process's last known copy of the budgets, without asking the shared
   * store.
   */
  recall(charges: readonly LimitCharge[]): Decision {
    const result = this.inMemory('peek', charges);
    return new Decision(charges, result, this.outage ? 'fallback' : this.shared ? 'cache' : 'store', true);
  }

  /**
   * Refunds what a decision spent on the charges that `isChosen` accepts. Each is refunded only once. It never
   * rejects.
   */
  refund(decision: Decision, isChosen: (charge: LimitCharge) => boolean = () => true): Promise<void> {
    const lines = decision.receipt?.lines.filter(({ charge }) => isChosen(charge)) ?? [];
    return this.track(this.giveBack(lines.flatMap((line) => line.takeAll())));
  }

  /**
   * Refunds a decision, but lets the prefetcher keep the units for a moment if it can. Use it when the client
   * is likely to retry at once, since the retry can then use those units with no store call.
   */
  refundSoon(decision: Decision): void {
    if (!this.shared?.prefetcher.keepUnits(decision)) void this.refund(decision);
  }

  /**
   * Replaces a receipt line's estimated cost with the true one, by refunding or spending the difference. It
   * does nothing if the line is already settled or refunded, and never rejects.
   */
  async settle(line: ReceiptLine, cost: number): Promise<void> {
    if (line.isSettled || line.isRefunded) return;
    line.isSettled = true;
    if (cost < line.cost) await this.track(this.giveBack([line.takeAllBut(cost)]));
    else if (cost > line.cost) await this.track(this.spendMore(line, cost - line.cost));
  }

  /**
   * Resets, blocks or unblocks the charges' budgets. It rejects if the store does not confirm that. A
   * `CommandSkippedError` means that the command certainly had no effect.
   */
  async adjust(kind: Adjustment, charges: readonly LimitCharge[]): Promise<void> {
    const { shared } = this;
    const adjustOne = async (charge: LimitCharge): Promise<void> => {
      if (shared) await shared.prefetcher.withoutStock([charge], () => shared.store.adjust(kind, charge));
      else this.inMemory(kind, [charge]);
      this.events.emit('adjusted', kind, [charge]);
      this.events.emit('freed', [charge]);
    };
    // Send one command for each budget, because a `perRoute` policy can have more budgets than one command may
    // hold.
    await Promise.all(distinct(charges).map(adjustOne));
  }

  /**
   * Resets budgets for `resetOnSuccess`, and never rejects, since the response has already gone. If the store
   * fails, it clears only this process's own counts.
   */
  resetOrForget(charges: readonly LimitCharge[]): Promise<void> {
    return this.track(this.adjust('reset', charges).catch(() => this.shared?.store.resetAlone(charges)));
  }

  /** Registers `work` so that `flush` waits for it, and returns it. */
  track<T>(work: Promise<T>): Promise<T> {
    const done = (): void => void this.tracked.delete(work);
    this.tracked.add(work);
    work.then(done, done);
    return work;
  }

  /**
   * Sends all pending refunds and usage to the store. It resolves when they are written, or the store proves to
   * be down.
   */
  async flush(isShutdown = false): Promise<void> {
    const work = Promise.allSettled([...this.tracked, this.shared?.prefetcher.flush()]);
    await (this.shared ? this.shared.store.flush(work, isShutdown) : work);
  }

  /** Flushes what is pending, then awaits `lastUse`, which may still use the store, and then closes the store. */
  async close(lastUse?: () => Promise<void>): Promise<void> {
    this.leases.close();
    this.shared?.prefetcher.close();
    await this.flush(true);
    await lastUse?.();
    await this.shared?.store.close();
    this.memory.close();
  }

  private createSharedParts(storage: RateLimitStore, lastKnown: LastKnown): Shared {
    const budgets = new LocalBudgets();
    const store = new SharedStore(storage, budgets, lastKnown, this.options, this.events);
    const refund = (refunds: readonly LimitCharge[]): Promise<void> => this.track(this.giveBack(refunds));
    const prefetcher = new Prefetcher(store, budgets, lastKnown, this.options.clock, refund);
    return { store, lastKnown, budgets, prefetcher };
  }

  private inMemory(kind: CommandKind, charges: readonly LimitCharge[]): StoreResult {
    return executeInMemory(this.memory, kind, charges, this.now());
  }

  private holdPlaces(decision: Decision | Promise<Decision>): Decision | Promise<Decision> {
    return decision instanceof Decision
      ? this.leases.hold(decision)
      : decision.then((decided) => this.leases.hold(decided));
  }

  private async giveBack(refunds: readonly LimitCharge[]): Promise<void> {
    if (refunds.length === 0) return;
    // A command may name each budget only once, but a settled cost has two refunds on one. Send the rest
    // afterwards.
    const now = distinct(refunds);
    const rest = refunds.filter((refund) => !now.includes(refund));
    for (const refund of now) this.leases.drop(refund);
    if (this.shared) await this.shared.store.refund(now);
    else this.inMemory('refund', now);
    this.events.emit('freed', now);
    await this.giveBack(rest);
  }

  private async spendMore(line: ReceiptLine, cost: number): Promise<void> {
    const charge = { ...line.charge, cost };
    const { outcomes, degraded } = this.shared
      ? await this.shared.store.spend(charge)
      : { ...this.inMemory('spend', [charge]), degraded: false };
    const [outcome] = outcomes;
    if (!degraded)
      this.events.emit('spent', charge, this.shared?.prefetcher.realUse(charge, outcome) ?? outcome);
    line.add(cost, outcome);
    if (line.isRefunded) await this.giveBack(line.takeAll());
  }

  private async renew(place: LimitCharge): Promise<boolean> {
    return this.shared ? this.shared.store.renew(place) : this.inMemory('renew', [place]).outcomes[0].fits;
  }
}

function hasLease({ leaseId }: LimitCharge): boolean {
  return leaseId !== undefined;
}
