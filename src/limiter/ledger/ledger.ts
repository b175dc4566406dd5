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

/** Spends from budgets and gives back to them, wherever they live. On memory it decides without a promise. */
export class Ledger {
  private readonly shared: Shared | undefined;
  /** The only store, or what is last known of the shared one. */
  private readonly memory: MemoryStore;
  private readonly leases: Leases;
  /** The work that `flush` waits for, since its caller may not. */
  private readonly tracked = new Set<Promise<unknown>>();

  constructor(
    store: RateLimitStore | undefined,
    private readonly options: SharedStoreOptions,
    private readonly events: LimiterEvents,
  ) {
    const warn = (message: string): void => void events.emit('warning', message);
    this.shared = store && this.share(store, new LastKnown(options.maxKeys, options.clock, warn));
    this.memory = this.shared?.lastKnown.memory ?? new MemoryStore(options.maxKeys, options.clock, warn);
    this.leases = new Leases((place) => this.renew(place), events);
  }

  get isShared(): boolean {
    return this.shared !== undefined;
  }

  /** The shared store's records, if it has them. Each call ends within the timeout. */
  get records(): RecordStore | undefined {
    return this.shared?.store.records;
  }

  /** Set for as long as the shared store is down. */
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

  /** The store's time, as well as it is known. */
  now(): number {
    return this.shared?.lastKnown.now() ?? this.options.clock?.() ?? Date.now();
  }

  async open(): Promise<void> {
    await this.shared?.store.open();
  }

  /** Each charge is on a budget of its own. */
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

  /** As `peek`, from what this process last knew. It asks no shared store. */
  recall(charges: readonly LimitCharge[]): Decision {
    const result = this.inMemory('peek', charges);
    return new Decision(charges, result, this.outage ? 'fallback' : this.shared ? 'cache' : 'store', true);
  }

  /** Gives back what a decision spent on the chosen charges, once. It never rejects. */
  refund(decision: Decision, isChosen: (charge: LimitCharge) => boolean = () => true): Promise<void> {
    const lines = decision.receipt?.lines.filter(({ charge }) => isChosen(charge)) ?? [];
    return this.track(this.giveBack(lines.flatMap((line) => line.takeAll())));
  }

  /** A refund that may wait a moment, for a client that is likely to bring the same charges again at once. */
  refundSoon(decision: Decision): void {
    if (!this.shared?.prefetcher.keepUnits(decision)) void this.refund(decision);
  }

  /** Replaces a line's estimate with the true cost, once. It never rejects. */
  async settle(line: ReceiptLine, cost: number): Promise<void> {
    if (line.isSettled || line.isRefunded) return;
    line.isSettled = true;
    if (cost < line.cost) await this.track(this.giveBack([line.takeAllBut(cost)]));
    else if (cost > line.cost) await this.track(this.spendMore(line, cost - line.cost));
  }

  /** Rejects if the store does not confirm it: with a `CommandSkippedError` if it certainly had no effect. */
  async adjust(kind: Adjustment, charges: readonly LimitCharge[]): Promise<void> {
    const { shared } = this;
    const adjustOne = async (charge: LimitCharge): Promise<void> => {
      if (shared) await shared.prefetcher.withoutStock([charge], () => shared.store.adjust(kind, charge));
      else this.inMemory(kind, [charge]);
      this.events.emit('adjusted', kind, [charge]);
      this.events.emit('freed', [charge]);
    };
    // One command for each, since a policy on every route can have more budgets than a command takes.
    await Promise.all(distinct(charges).map(adjustOne));
  }

  /** For `resetOnSuccess`, which has nobody to reject to: in an outage it clears what this process counts. */
  resetOrForget(charges: readonly LimitCharge[]): Promise<void> {
    return this.track(this.adjust('reset', charges).catch(() => this.shared?.store.resetAlone(charges)));
  }

  /** Has `flush` wait for this work. */
  track<T>(work: Promise<T>): Promise<T> {
    const done = (): void => void this.tracked.delete(work);
    this.tracked.add(work);
    work.then(done, done);
    return work;
  }

  /** Resolves once the store has all that it is owed so far, or has shown that it is down. */
  async flush(isShutdown = false): Promise<void> {
    const work = Promise.allSettled([...this.tracked, this.shared?.prefetcher.flush()]);
    await (this.shared ? this.shared.store.flush(work, isShutdown) : work);
  }

  /** Flushes, waits for `lastUse` of the store, and closes it. */
  async close(lastUse?: () => Promise<void>): Promise<void> {
    this.leases.close();
    this.shared?.prefetcher.close();
    await this.flush(true);
    await lastUse?.();
    await this.shared?.store.close();
    this.memory.close();
  }

  private share(storage: RateLimitStore, lastKnown: LastKnown): Shared {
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
    // A settled cost has two refunds on one budget, and a command takes one.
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
