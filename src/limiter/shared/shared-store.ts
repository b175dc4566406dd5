import { CommandSkippedError, describeError, UnreadableBudgetError } from '../../core/errors.js';
import type { StoreUnavailableError } from '../../core/errors.js';
import type { RecordStore } from '../../core/records.js';
import type { CommandKind, RateLimitStore, StoreResult } from '../../core/store.js';
import type { LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import type { Adjustment, LimiterEvents } from '../reporting/events.js';
import { Backlog } from '../write-back/backlog.js';
import { commandOf, isOffCalendar, type LimitCommand } from '../ledger/command.js';
import { StoreTimeoutError } from './deadlines.js';
import { decideAlone, reportFailure } from './fallback.js';
import type { LastKnown } from './last-known.js';
import { Link } from './link.js';
import type { LocalBudgets } from './local-budgets.js';
import { OperationWriter } from '../write-back/operation-writer.js';
import { RefusalCache, replay } from './refusal-cache.js';
import { Failure, type Reply } from './reply.js';
import { WriteBack } from '../write-back/write-back.js';

const OVERTAKEN = new Failure(
  new CommandSkippedError('overload', 'checks made without the store took its room'),
);

export interface SharedStoreOptions {
  readonly clock: (() => number) | undefined;
  readonly maxKeys: number;
  readonly storeTimeoutMs: number;
}

/**
 * Sends the limiter's commands to a shared store. When the store cannot answer, it decides by `onStoreError`
 * and queues the changes for later. Only `adjust` ever rejects.
 */
export class SharedStore {
  readonly records: RecordStore | undefined;
  private readonly link: Link;
  private readonly refusals: RefusalCache;
  private readonly backlog: Backlog;
  private readonly writeBack: WriteBack;
  /** When the shutdown began, and the store's count of answers then, so that `flush` can tell if it is silent. */
  private shutdown: { readonly answers: number; readonly sinceMs: number } | undefined;

  constructor(
    store: RateLimitStore,
    private readonly budgets: LocalBudgets,
    private readonly lastKnown: LastKnown,
    private readonly options: SharedStoreOptions,
    private readonly events: LimiterEvents,
  ) {
    const warn = (message: string): void => void events.emit('warning', message);
    const error = (message: string): void => void events.emit('fault', message);
    const context = { clock: options.clock, timeoutMs: options.storeTimeoutMs, warn, error };
    const link = (this.link = new Link(store, context, events));
    this.records = store.records && link.timed(store.records);
    this.refusals = new RefusalCache(budgets, lastKnown);
    const canSpend = store.features?.includes('spend') ?? false;
    this.backlog = new Backlog(budgets, lastKnown, events, options.maxKeys, canSpend, (charge) => {
      this.noteChange(charge);
      this.writeBack.wake();
    });
    const writer = new OperationWriter(link, this.backlog, events, context);
    this.writeBack = new WriteBack(link, this.backlog, writer);
  }

  /** The error that describes the current outage, or undefined while the store is up. */
  get outage(): StoreUnavailableError | undefined {
    return this.link.outage;
  }

  /** The time on the clock that measures timeouts. Pass it as `sinceMs` so that several steps share one timeout. */
  get timeoutClockMs(): number {
    return this.link.deadlines.nowMs;
  }

  open(): Promise<void> {
    return this.link.open();
  }

  /**
   * Decides a check from a cached refusal, or else by the store, or by `onStoreError` if the store does not
   * answer. The timeout counts from `sinceMs`, if that is given.
   */
  decide(
    kind: 'consume' | 'peek',
    charges: readonly LimitCharge[],
    sinceMs?: number,
  ): Decision | Promise<Decision> {
    const command = this.commandOf(kind, charges);
    const remembered = kind === 'consume' ? this.refusals.recall(charges) : undefined;
    if (!remembered) return this.decideByStore(command, sinceMs);
    const refusal = replay(remembered, command);
    if (refusal) return new Decision(charges, refusal, 'cache');
    if (sinceMs !== undefined) return this.decideByStore(command, sinceMs);

    // The cached refusal has expired. Let one request ask the store again, and have the others wait for its answer.
    const budget = this.budgets.find(charges[0])!;
    const startMs = this.timeoutClockMs;
    const after = ({ degraded }: Decision): Decision | Promise<Decision> =>
      degraded ? decideAlone(this.backlog, command) : this.decide(kind, charges, startMs);
    if (budget.renewal) return budget.renewal.then(after);
    const decision = Promise.resolve(this.decideByStore(command));
    return (budget.renewal = decision.finally(() => (budget.renewal = undefined)));
  }

  /**
   * Spends units in advance for `prefetch`. Resolves to undefined if the store did not answer, with no fallback
   * to `onStoreError`. If the store proves to have applied the command after all, the units are refunded.
   */
  async takeAhead(charge: LimitCharge): Promise<StoreResult | undefined> {
    return this.ask(this.commandOf('consume', [charge]), (reply) => {
      if (!(reply instanceof Failure)) return reply;
      reply.onLateAnswer((late) => late && this.backlog.undo([charge], late));
    });
  }

  /** Records a cost whether or not it fits. While the store is failing, it queues the cost for the write-back. */
  spend(charge: LimitCharge): Decision | Promise<Decision> {
    const command = this.commandOf('spend', [charge]);
    return this.link.isFailing ? decideAlone(this.backlog, command) : this.decideByStore(command);
  }

  /** Sends refunds to the store, and queues them for the write-back if that fails. No two may share a budget. */
  async refund(refunds: readonly LimitCharge[]): Promise<void> {
    this.lastKnown.execute('refund', refunds);
    // Leave a refund to the write-back if its cost is still pending, or the store is failing. Only the
    // write-back can tell afterwards whether a refund with no reply was applied.
    const direct = this.backlog.takeRefunds(refunds, this.link.isFailing);
    if (direct.length === 0) return;
    await this.change('refund', direct, (reply) => {
      if (reply instanceof Failure) this.backlog.keepRefunds(direct, reply);
    });
  }

  /**
   * Renews the lease on a concurrency place. Resolves to false only if the store answers that the lease has
   * lapsed.
   */
  async renew(place: LimitCharge): Promise<boolean> {
    this.lastKnown.execute('renew', [place]);
    if (this.budgets.find(place)?.isChanging(place)) return true;
    return this.link.send(this.commandOf('renew', [place]), (reply) => {
      // If the renewal failed, the lease may lapse in the store, so queue an operation that takes the place again.
      if (reply instanceof Failure) this.backlog.keepPlace(place);
      return reply instanceof Failure || reply.outcomes[0].fits;
    });
  }

  /** Writes what is pending on a budget, then resets, blocks or unblocks it. Rejects unless the store confirms. */
  async adjust(kind: Adjustment, charge: LimitCharge): Promise<void> {
    const sinceMs = this.budgets.find(charge)?.isPending ? this.timeoutClockMs : undefined;
    const failure = sinceMs === undefined ? undefined : await this.writeBack.writeFirst([charge], sinceMs);
    // Give up if the pending writes failed, except for a reset of an unreadable budget, which is how one is
    // repaired.
    if (failure && !(kind === 'reset' && failure.error instanceof UnreadableBudgetError)) {
      const { error: cause } = failure;
      throw cause instanceof CommandSkippedError
        ? cause
        : new CommandSkippedError('down', describeError(cause), { cause });
    }
    const confirm = (reply: Reply): void => {
      if (reply instanceof Failure) throw reply.error;
      if (kind === 'reset') this.backlog.forget(charge);
    };
    await this.change(kind, [charge], confirm, sinceMs);
  }

  /**
   * Resets budgets in this process only, when the store has failed to. The reset is never sent later, because
   * by then it could erase what other processes have spent since.
   */
  resetAlone(charges: readonly LimitCharge[]): void {
    this.lastKnown.execute('reset', charges);
    for (const charge of charges) this.backlog.forget(charge);
  }

  /**
   * Waits up to one timeout for `work` and the commands in flight, and then writes all that is pending. A
   * shutdown flushes several times, and those flushes share one timeout for as long as the store answers
   * nothing.
   */
  async flush(work: Promise<unknown>, isShutdown: boolean): Promise<void> {
    const { link } = this;
    if (isShutdown && this.shutdown?.answers !== link.answers)
      this.shutdown = { answers: link.answers, sinceMs: this.timeoutClockMs };
    await this.waitFor(Promise.all([work, link.drain()]));
    await this.writeBack.flush(this.shutdown?.answers === link.answers ? this.shutdown.sinceMs : undefined);
  }

  /** Resolves when `work` has ended, or after a timeout. */
  async waitFor(work: Promise<unknown>, sinceMs?: number): Promise<void> {
    await this.link.deadlines.limit(work, sinceMs).catch(() => undefined);
  }

  async close(): Promise<void> {
    this.writeBack.close();
    await this.link.close();
    this.backlog.close();
  }

  private commandOf(kind: CommandKind, charges: readonly LimitCharge[]): LimitCommand {
    return commandOf(kind, charges, this.options.clock);
  }

  private decideByStore(command: LimitCommand, sinceMs?: number): Decision | Promise<Decision> {
    const { kind, charges } = command;
    const decide = (reply: Reply): Decision => {
      if (!(reply instanceof Failure)) return new Decision(charges, reply, 'store', kind === 'peek');
      if (kind !== 'spend') reportFailure(this.events, reply, charges, this.outage !== undefined);
      return decideAlone(this.backlog, command, reply);
    };
    return this.ask(command, decide, sinceMs);
  }

  /**
   * Sends a `consume`, `peek` or `spend`, and updates `lastKnown` and the refusal cache from the reply. It
   * first writes any pending operations on the same budgets, so that the store decides on complete counts.
   * If that wait makes checks time out, they go beside the write instead. Each one that timed out would add
   * an operation for the next to wait for, and a busy budget would never catch up.
   */
  private ask<T>(command: LimitCommand, onReply: (reply: Reply) => T, sinceMs?: number): T | Promise<T> {
    const { link, lastKnown, budgets } = this;
    const { kind, charges } = command;
    if (link.standingFailure) return onReply(link.standingFailure);
    const startMs = sinceMs ?? link.deadlines.nowMs;
    const isBehind = budgets.pendingCount > 0 && charges.some((charge) => budgets.find(charge)?.isPending);
    if (isBehind) {
      const written = this.writeBack.writeFirst(charges, startMs);
      if (kind === 'peek' || link.isFailing || !lastKnown.isSlow(charges))
        return this.askAfter(written, command, onReply, startMs);
    }

    const version = lastKnown.begin(command, isBehind);
    const askedAtMs = performance.now();
    const take = (reply: Reply): T | Promise<T> => {
      lastKnown.end(command);
      if (reply instanceof Failure) return onReply(reply);
      if (isOffCalendar(command, reply)) return this.ask(command, onReply, startMs);
      if (kind === 'consume' && lastKnown.isOvertaken(command, reply, version)) {
        this.backlog.undo(charges, reply);
        return onReply(OVERTAKEN);
      }
      if (isBehind) lastKnown.noteSlow(charges, this.options.storeTimeoutMs);
      if (budgets.pendingCount > 0)
        charges.forEach(
          (each, i) => reply.outcomes[i].lapsesAtMs && budgets.find(each)?.noteAdmitted(each.cost),
        );
      if (kind !== 'peek') this.refusals.learn(charges, reply, askedAtMs, version);
      if (command.nowMs === undefined) lastKnown.setClock(reply.nowMs, askedAtMs);
      lastKnown.learn(command, reply, version);
      return onReply(reply);
    };
    return link.send(command, take, 'caller', sinceMs);
  }

  /** Asks the store once the pending operations are `written`, and notes if there was no time for both. */
  private async askAfter<T>(
    written: Promise<Failure | undefined>,
    { kind, charges }: LimitCommand,
    onReply: (reply: Reply) => T,
    startMs: number,
  ): Promise<T> {
    const take = (reply: Reply): T => {
      if (reply instanceof Failure && reply.error instanceof StoreTimeoutError && !this.link.isFailing)
        this.lastKnown.noteSlow(charges, this.options.storeTimeoutMs);
      return onReply(reply);
    };
    const failure = await written;
    return failure ? take(failure) : this.ask(this.commandOf(kind, charges), take, startMs);
  }

  /**
   * Sends a refund, reset, block or unblock. It calls `noteChange` both before and after, because the answer to
   * any check that is in flight at the same time may not include this change.
   */
  private async change(
    kind: CommandKind,
    charges: readonly LimitCharge[],
    onReply: (reply: Reply) => void,
    sinceMs?: number,
  ): Promise<void> {
    for (const charge of charges) this.noteChange(charge);
    const command = this.commandOf(kind, charges);
    const version = this.lastKnown.begin(command);
    const take = (reply: Reply): void => {
      // Apply the confirmed change to `lastKnown` too. `refund` has already done so for a refund.
      if (kind !== 'refund' && !(reply instanceof Failure)) this.lastKnown.learn(command, reply, version);
      for (const charge of charges) this.noteChange(charge);
      onReply(reply);
    };
    return this.link.send(command, take, 'caller', sinceMs);
  }

  private noteChange(charge: LimitCharge): void {
    this.lastKnown.noteChange(charge);
    this.refusals.forget(this.budgets.find(charge));
  }
}
