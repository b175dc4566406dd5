import { randomUUID } from 'node:crypto';
import { CommandSkippedError } from '../../core/errors.js';
import { createLimit, DEFAULT_POLICY, MAX_LOG_ENTRIES, MAX_REQUESTS } from '../../core/policy.js';
import type { CommandKind, Outcome, StoreContext, StoreResult } from '../../core/store.js';
import { TRAITS } from '../../core/strategy.js';
import { Timers } from '../../core/timers.js';
import { type Attempt, createCharge, type LimitCharge, type Operation } from '../charges/charge.js';
import { usedOf } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Backlog } from './backlog.js';
import { commandOf } from '../ledger/command.js';
import type { Link, Sender } from '../shared/link.js';
import type { LocalBudget } from '../shared/local-budget.js';
import { Failure, type Reply } from '../shared/reply.js';

const MARKER = createLimit('marker', { ...DEFAULT_POLICY, strategy: 'slidingWindow' }, 'named', 'a marker');
/**
 * A marker budget counts as set when it holds this many units. `hasArrived` may add one unit each time that it
 * reads the marker, so the number is large enough that no amount of retries sets it by accident.
 */
const SET_UNITS = MAX_LOG_ENTRIES / 2;
/**
 * A marker, the small budget that shows whether a write arrived, lasts this much longer than the cost that was
 * written, in case the store's clock differs from this process's.
 */
const MARKER_MARGIN_MS = 60_000;
const MAX_MARKER_LIFE_MS = 366 * 86_400_000;
/**
 * A marker that would last longer than this is deleted once its operation is written, to save space in the
 * store.
 */
const LONG_MARKER_LIFE_MS = 2 * 3_600_000;

const MAY_STILL_ARRIVE = new Failure(
  new CommandSkippedError('locked', 'an earlier write to it may still arrive'),
);

/**
 * Writes one pending operation to the store, exactly once. Each write also changes a small marker budget in the
 * same atomic command, so if the reply is lost, the marker shows whether the write was applied. A spend sets
 * its marker. A refund can only subtract, so its marker is set beforehand and the refund clears it. A
 * concurrency place needs no marker, because its `leaseId` makes a repeat harmless.
 */
export class OperationWriter {
  private readonly timers = new Timers();

  constructor(
    private readonly link: Link,
    private readonly backlog: Backlog,
    private readonly events: LimiterEvents,
    private readonly context: StoreContext,
  ) {}

  /**
   * Writes an operation, unless an earlier attempt proves to have arrived. Resolves to undefined once it is
   * written, or to the failure that left it pending.
   */
  async write(budget: LocalBudget, operation: Operation, sender: Sender): Promise<Failure | undefined> {
    const earlier = operation.attempt;
    const hasArrived = earlier && (await this.hasArrived(operation, earlier, sender));
    if (hasArrived instanceof Failure) return hasArrived;
    if (hasArrived) return this.complete(budget, operation, undefined, sender);

    const charge = budget.chargeOf(operation, this.now());
    const marker = operation.leaseId ? undefined : this.markerFor(charge);
    const attempt: Attempt = (operation.attempt = { marker, deadlineMs: Infinity });
    const reply = await (operation.cost > 0
      ? this.spend(charge, attempt, sender)
      : this.refund(charge, attempt, sender));
    if (!(reply instanceof Failure)) return this.complete(budget, operation, reply, sender);

    if (reply.isUnknown) {
      attempt.deadlineMs = performance.now() + this.context.timeoutMs;
      operation.mayBeStored = true;
      reply.onLateAnswer((late) => {
        // If this attempt was already given up and replaced, but the store has applied it after all, undo it.
        if (operation.attempt !== attempt) return late && this.backlog.undo([charge], late);
        // The store says that it never applied the attempt, so there is no need to read the marker.
        if (!late && !budget.writing) operation.attempt = undefined;
      });
    } else operation.attempt = undefined;
    return reply;
  }

  /** Writes the budget's pending block to the store. It needs no marker, since repeating a block does no harm. */
  async writeBlock(budget: LocalBudget, sender: Sender): Promise<Failure | undefined> {
    const { terms, client, blockedUntilMs = 0 } = budget;
    const blockMs = blockedUntilMs - this.now();
    const reply = await this.send('block', [{ ...terms, client, blockMs }], sender);
    if (reply instanceof Failure) return reply;
    if (budget.blockedUntilMs === blockedUntilMs)
      this.backlog.budgets.change(budget, () => (budget.blockedUntilMs = 0));
  }

  /**
   * Waits until the deadline of every unconfirmed write on these budgets has passed, so that none can still be
   * applied.
   */
  async deadlinesPassed(budgets: readonly LocalBudget[]): Promise<void> {
    const attempts = budgets.flatMap(({ operations }) => operations.flatMap(({ attempt }) => attempt ?? []));
    const lastMs = attempts.reduce((last, { deadlineMs }) => Math.max(last, deadlineMs), -Infinity);
    const waitMs = Math.min(Math.ceil(lastMs - performance.now()), this.context.timeoutMs);
    if (waitMs >= 0) await new Promise<void>((resolve) => this.timers.after(waitMs + 1, resolve).ref());
  }

  /**
   * Finds out whether an attempt whose reply was lost was applied. Resolves to true if it was, to false if it
   * is safe to send again, and to a `Failure` if that cannot be told yet.
   */
  private async hasArrived(
    operation: Operation,
    attempt: Attempt,
    sender: Sender,
  ): Promise<boolean | Failure> {
    const { marker, deadlineMs } = attempt;
    const isPastDeadline = performance.now() >= deadlineMs;
    // With no marker, this is a concurrency place. A release is safe to repeat at once. Taking a place must
    // wait for the deadline, or the first attempt could arrive after the release and take the place again.
    if (!marker) return operation.cost < 0 || isPastDeadline ? false : MAY_STILL_ARRIVE;
    // After the deadline, read the marker with `consume` instead of `peek`. A write waits for any transaction
    // that still locks the marker, so it cannot miss a late commit.
    const reply = await this.send(
      isPastDeadline ? 'consume' : 'peek',
      [{ ...marker, cost: 1, lapsesAtMs: 0 }],
      sender,
    );
    if (reply instanceof Failure) return reply;
    const isSet = usedOf(marker, reply.outcomes[0]) >= SET_UNITS;
    return isSet === operation.cost > 0 || (isPastDeadline ? false : MAY_STILL_ARRIVE);
  }

  private async spend(charge: LimitCharge, { marker }: Attempt, sender: Sender): Promise<Reply> {
    // With no marker, this takes a concurrency place. A `lapsesAtMs` of 0 gives it a whole lease from now.
    if (!marker) return this.send('spend', [{ ...charge, lapsesAtMs: 0 }], sender);
    if (this.backlog.canSpend) return this.send('spend', [{ ...charge, keepsItsTime: true }, marker], sender);

    // The store has no `spend`, so use `consume`, which refuses a cost that does not fit. For a window, raise
    // the maximum so that it fits. That would make a token bucket refill faster, so there lower the cost
    // instead, to the tokens that have not refilled yet and that fit.
    const fitting = { ...charge, lapsesAtMs: 0 };
    if (!TRAITS[charge.strategy].refills)
      fitting.limit = Math.min(Math.max(MAX_REQUESTS, 2 * charge.limit), Number.MAX_SAFE_INTEGER);
    else {
      const reply = await this.send('peek', [{ ...fitting, cost: 0 }], sender);
      if (reply instanceof Failure) return new Failure(reply.error);
      const owed = Math.ceil(((charge.lapsesAtMs - reply.nowMs) * charge.limit) / charge.windowMs);
      fitting.cost = Math.max(0, Math.min(charge.cost, owed, reply.outcomes[0].remaining));
    }
    return this.send('consume', [fitting, marker], sender);
  }

  private async refund(charge: LimitCharge, attempt: Attempt, sender: Sender): Promise<Reply> {
    if (!attempt.marker) return this.send('refund', [charge], sender);
    const set = await this.send('consume', [attempt.marker], sender);
    // Report the failure as "not applied". Even if the marker was set, the refund itself has not been sent.
    if (set instanceof Failure) return new Failure(set.error);
    attempt.marker = { ...attempt.marker, lapsesAtMs: set.outcomes[0].lapsesAtMs };
    return this.send('refund', [charge, attempt.marker], sender);
  }

  /**
   * Removes a written operation from its budget, reports its cost for thresholds, and deletes a long-lived
   * marker. `reply` is undefined if it was lost, and only the marker showed that the write was applied.
   */
  private async complete(
    budget: LocalBudget,
    operation: Operation,
    reply: StoreResult | undefined,
    sender: Sender,
  ): Promise<undefined> {
    const charge = budget.chargeOf(operation, this.now());
    const outcome = reply?.outcomes[0];
    this.backlog.budgets.change(budget, () =>
      budget.complete(operation, outcome?.lapsesAtMs ?? operation.lapsesAtMs),
    );
    if (operation.cost > 0 && charge.policy.thresholds.length > 0) await this.report(charge, outcome, sender);
    const { marker } = operation.attempt!;
    if (marker && marker.windowMs > LONG_MARKER_LIFE_MS) await this.send('reset', [marker], sender);
  }

  /**
   * Emits `spent` for a written cost, so that thresholds are checked. If the write's outcome was lost, it peeks
   * for one.
   */
  private async report(charge: LimitCharge, outcome: Outcome | undefined, sender: Sender): Promise<void> {
    if (outcome) return void this.events.emit('spent', charge, outcome);
    const reply = await this.send('peek', [{ ...charge, cost: 0 }], sender);
    if (reply instanceof Failure) return;
    this.events.emit('spent', charge, { ...reply.outcomes[0], lapsesAtMs: charge.lapsesAtMs });
  }

  /**
   * Makes the charge that sets a new marker budget. It has the same client as the real budget, so that Redis
   * Cluster keeps both on one node and can change them atomically.
   */
  private markerFor({ client, lapsesAtMs }: LimitCharge): LimitCharge {
    const windowMs = Math.min(lapsesAtMs - this.now() + MARKER_MARGIN_MS, MAX_MARKER_LIFE_MS);
    const scope = JSON.stringify([MARKER.strategy, 'marker', randomUUID()]);
    return { ...createCharge(MARKER, client, MAX_LOG_ENTRIES, SET_UNITS), scope, windowMs };
  }

  private now(): number {
    return this.backlog.lastKnown.now();
  }

  private async send(kind: CommandKind, charges: readonly LimitCharge[], sender: Sender): Promise<Reply> {
    return this.link.send(commandOf(kind, charges, this.context.clock), (reply) => reply, sender);
  }
}
