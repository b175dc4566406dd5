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
/** A marker is set when it holds this many units. Reading it adds one, so the gap leaves room for any retries. */
const SET_UNITS = MAX_LOG_ENTRIES / 2;
/** A marker outlives its operation by this much, in case the clocks differ. */
const MARKER_SPARE_MS = 60_000;
const MAX_MARKER_LIFE_MS = 366 * 86_400_000;
/** A marker that would stay in the store for longer than this is removed once it has served. */
const LONG_MARKER_LIFE_MS = 2 * 3_600_000;

const IN_DOUBT = new Failure(new CommandSkippedError('locked', 'an earlier write to it may still arrive'));

/**
 * Writes one pending operation to the store, exactly once. A command is atomic, so a marker budget that changes
 * in the same command shows afterwards whether it arrived. A spend sets its marker. A refund cannot create
 * anything, so its marker is set first and the refund clears it. A place has a name, and needs no marker.
 */
export class OperationWriter {
  private readonly timers = new Timers();

  constructor(
    private readonly link: Link,
    private readonly backlog: Backlog,
    private readonly events: LimiterEvents,
    private readonly context: StoreContext,
  ) {}

  /** Resolves to the failure that left the operation pending, if any. */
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
      // A store that keeps no deadline can apply the command after it was found missing and sent again.
      reply.onLateAnswer(
        (late) => late && operation.attempt !== attempt && this.backlog.undo([charge], late),
      );
    } else operation.attempt = undefined;
    return reply;
  }

  /** A block never shortens another, so it is safe to repeat. */
  async writeBlock(budget: LocalBudget, sender: Sender): Promise<Failure | undefined> {
    const { terms, client, limit, blockedUntilMs = 0 } = budget;
    const blockMs = blockedUntilMs - this.now();
    const reply = await this.send('block', [{ ...terms, client, limit, blockMs }], sender);
    if (reply instanceof Failure) return reply;
    if (budget.blockedUntilMs === blockedUntilMs)
      this.backlog.budgets.change(budget, () => (budget.blockedUntilMs = 0));
  }

  /** Resolves once no command that is in doubt on these budgets can still arrive. */
  async deadlinesPassed(budgets: readonly LocalBudget[]): Promise<void> {
    const attempts = budgets.flatMap(({ operations }) => operations.flatMap(({ attempt }) => attempt ?? []));
    const lastMs = attempts.reduce((last, { deadlineMs }) => Math.max(last, deadlineMs), -Infinity);
    const waitMs = Math.min(Math.ceil(lastMs - performance.now()), this.context.timeoutMs);
    if (waitMs >= 0) await new Promise<void>((resolve) => this.timers.after(waitMs + 1, resolve).ref());
  }

  /** Finds out what became of an attempt whose fate was unknown. False means that it is safe to send it again. */
  private async hasArrived(
    operation: Operation,
    attempt: Attempt,
    sender: Sender,
  ): Promise<boolean | Failure> {
    const { marker, deadlineMs } = attempt;
    const isPastDeadline = performance.now() >= deadlineMs;
    // A release can be repeated at once. A place that is taken late could outlive the release that follows it.
    if (!marker) return operation.cost < 0 || isPastDeadline ? false : IN_DOUBT;
    // The last look is a write, which waits for any transaction that still holds the marker.
    const reply = await this.send(
      isPastDeadline ? 'consume' : 'peek',
      [{ ...marker, cost: 1, lapsesAtMs: 0 }],
      sender,
    );
    if (reply instanceof Failure) return reply;
    const isSet = usedOf(marker, reply.outcomes[0]) >= SET_UNITS;
    return isSet === operation.cost > 0 || (isPastDeadline ? false : IN_DOUBT);
  }

  private async spend(charge: LimitCharge, { marker }: Attempt, sender: Sender): Promise<Reply> {
    // A place is taken for a whole lease from now.
    if (!marker) return this.send('spend', [{ ...charge, lapsesAtMs: 0 }], sender);
    if (this.backlog.canSpend) return this.send('spend', [{ ...charge, keepsItsTime: true }, marker], sender);

    // With only `consume`, a window takes any cost under a higher maximum. A bucket would then refill faster,
    // so it gets what fits, of the tokens that have not refilled yet.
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
    // The refund itself has not been sent, whatever became of the marker.
    if (set instanceof Failure) return new Failure(set.error);
    attempt.marker = { ...attempt.marker, lapsesAtMs: set.outcomes[0].lapsesAtMs };
    return this.send('refund', [charge, attempt.marker], sender);
  }

  /** `reply` is missing if the marker alone showed that the operation arrived. */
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

  /** Tells the thresholds of a cost that was written. If its outcome was lost, the budget is read for one. */
  private async report(charge: LimitCharge, outcome: Outcome | undefined, sender: Sender): Promise<void> {
    if (outcome) return void this.events.emit('spent', charge, outcome);
    const reply = await this.send('peek', [{ ...charge, cost: 0 }], sender);
    if (reply instanceof Failure) return;
    this.events.emit('spent', charge, { ...reply.outcomes[0], lapsesAtMs: charge.lapsesAtMs });
  }

  /** A new budget of the same client, so that it is in the same slot of a cluster. */
  private markerFor({ client, lapsesAtMs }: LimitCharge): LimitCharge {
    const windowMs = Math.min(lapsesAtMs - this.now() + MARKER_SPARE_MS, MAX_MARKER_LIFE_MS);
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
