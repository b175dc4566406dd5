import type { StoreUnavailableError } from '../core/errors.js';
import type { RecordStore } from '../core/records.js';
import type { CommandKind, RateLimitStore, StoreResult } from '../core/store.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import { distinct, type LimitCharge, takesPlace } from './charge.js';
import { Decision } from './decision.js';
import type { Adjustment, LimiterEvents } from './events.js';
import { Leases } from './leases.js';
import type { ReceiptLine } from './receipt.js';
import { SpareCharges } from './spare-charges.js';
import { commandOf, executeInMemory } from './store/command.js';
import { SharedStore, type SharedStoreOptions } from './store/shared-store.js';
import { timedRecords } from './store/timed-records.js';

/** Spends from budgets and gives back to them, wherever they live. On memory it decides without a promise. */
export class Ledger {
  readonly records: RecordStore | undefined;
  private readonly shared: SharedStore | undefined;
  /** The only store, or what is last known of the shared one. */
  private readonly memory: MemoryStore;
  private readonly leases: Leases;
  private readonly spares: SpareCharges;
  /** The work that no caller may be waiting for. */
  private readonly pending = new Set<Promise<unknown>>();

  constructor(
    store: RateLimitStore | undefined,
    private readonly options: SharedStoreOptions,
    private readonly events: LimiterEvents,
  ) {
    const warn = (message: string): void => void events.emit('warning', message);
    this.shared = store && new SharedStore(store, options, events);
    this.records = store?.records && timedRecords(store.records, this.shared!.breaker);
    this.memory = this.shared?.lastKnown.memory ?? new MemoryStore(options.maxKeys, options.clock, warn);
    this.leases = new Leases((place) => this.renew(place), events);
    this.spares = new SpareCharges(
      (decision) => void this.refund(decision),
      () => this.now(),
    );
  }

  get isShared(): boolean {
    return this.shared !== undefined;
  }

  /** Set for as long as the shared store is down. */
  get outage(): StoreUnavailableError | undefined {
    return this.shared?.breaker.outage;
  }

  get budgetsInMemory(): number {
    return this.memory.size;
  }

  /** The store's time, as well as it is known. */
  now(): number {
    return this.shared?.lastKnown.now() ?? this.options.clock?.() ?? Date.now();
  }

  async open(): Promise<void> {
    await this.shared?.breaker.open();
  }

  /** Each charge is on a budget of its own. */
  consume(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const spare = this.spares.isEmpty ? undefined : this.spares.take(charges);
    const decision = spare ?? this.decide('consume', charges);
    return charges.some(takesPlace) ? this.holdPlaces(decision) : decision;
  }

  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    return this.decide('peek', charges);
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
    this.spares.keep(decision);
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
    this.spares.refundOn(charges);
    const adjustOne = async (charge: LimitCharge): Promise<void> => {
      const command = commandOf(kind, [charge], this.options.clock);
      await (this.shared ? this.shared.execute(command) : this.memory.execute(command));
      this.events.emit('adjusted', kind, command.charges);
      this.events.emit('freed', command.charges);
    };
    // One command for each, since a policy on every route can have more budgets than a command takes.
    await Promise.all(distinct(charges).map(adjustOne));
  }

  /** For `resetOnSuccess`, which has nobody to reject to: in an outage it clears what this process counts. */
  resetOrForget(charges: readonly LimitCharge[]): Promise<void> {
    return this.track(this.adjust('reset', charges).catch(() => this.shared?.resetAlone(charges)));
  }

  /** Has `flush` wait for this work. */
  track<T>(work: Promise<T>): Promise<T> {
    const done = (): void => void this.pending.delete(work);
    this.pending.add(work);
    work.then(done, done);
    return work;
  }

  /** Resolves once the work begun so far has been answered, or has taken a whole timeout since `sinceMs`. */
  async flush(sinceMs?: number): Promise<void> {
    this.spares.refundAll();
    const pending = Promise.allSettled(this.pending);
    if (!this.shared) return void (await pending);

    const { breaker, backlog } = this.shared;
    const task = { abandoned: false };
    const work = Promise.all([pending, breaker.drain()]).then(() => backlog.drain(() => !task.abandoned));
    // What has not been answered by then is an outage's to report.
    await breaker.deadlines.limit(work, task, sinceMs).catch(() => undefined);
  }

  async close(): Promise<void> {
    this.leases.close();
    // A store that is down has had its timeout already.
    const sinceMs = this.outage ? -Infinity : this.shared?.breaker.deadlines.nowMs;
    await this.flush(sinceMs);
    this.shared?.backlog.close();
    await this.shared?.breaker.close(sinceMs!);
    this.memory.close();
  }

  private decide(kind: 'consume' | 'peek', charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    if (!this.shared) return new Decision(charges, this.inMemory(kind, charges), 'store', kind === 'peek');
    if (!this.spares.isEmpty) this.spares.refundOn(charges);
    return this.shared.decide(commandOf(kind, charges, this.options.clock));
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
    if (this.shared) await this.shared.refund(now);
    else this.inMemory('refund', now);
    this.events.emit('freed', now);
    await this.giveBack(rest);
  }

  private async spendMore(line: ReceiptLine, cost: number): Promise<void> {
    const charge = { ...line.charge, cost };
    const { outcomes, degraded } = this.shared
      ? await this.shared.spend(commandOf('spend', [charge], this.options.clock))
      : { ...this.inMemory('spend', [charge]), degraded: false };
    if (!degraded) this.events.emit('spent', charge, outcomes[0]);
    line.add(cost, outcomes[0]);
    if (line.isRefunded) await this.giveBack(line.takeAll());
  }

  private async renew(place: LimitCharge): Promise<boolean> {
    const command = commandOf('renew', [place], this.options.clock);
    return this.shared ? this.shared.renew(command) : this.memory.execute(command).outcomes[0].fits;
  }
}
