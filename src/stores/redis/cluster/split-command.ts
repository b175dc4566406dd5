import { CommandSkippedError, describeError, StoreUnavailableError } from '../../../core/errors.js';
import type { Charge, Outcome, StoreResult } from '../../../core/store.js';
import { Job } from '../job.js';
import { type ClientQueue, spends, type Turn } from './client-queue.js';

/** The charges of a command that belong to one client, and so to one slot. */
export interface Part {
  readonly queue: ClientQueue;
  readonly charges: readonly Charge[];
}

/**
 * Applies a command whose charges may lie in several cluster slots, such as one for an address and one for an account.
 * No script can charge those together, so a check takes two steps:
 *
 * 1. It peeks at all its budgets, and adds what earlier checks of this process have since announced that they will
 *    spend. That predicts whether all will fit, without waiting for the answers to those checks.
 * 2. If they will, it charges one slot after the other. If not, it tells every slot to spend nothing, so that each
 *    only gives its answer and starts its block.
 *
 * The prediction can be wrong. If another process took the room meanwhile, the slots that spent are refunded. If there
 * is room after all, the check is sent again to spend it.
 */
export class SplitCommand {
  private readonly turns: Turn[];
  private readonly outcomes = new Map<Charge, Outcome>();

  constructor(
    private readonly job: Job,
    readonly parts: readonly Part[],
  ) {
    this.turns = parts.map(({ queue }) => queue.arrive());
  }

  async apply(): Promise<StoreResult> {
    const { job, parts } = this;
    const turnsBegun = Promise.all(this.turns.map(({ begun }) => begun));
    if (parts.length === 1 || job.kind !== 'consume') {
      await turnsBegun;
      return this.sendParts(false);
    }

    const fitting = await this.predictFitting(turnsBegun);
    if (job.charges.every((charge) => charge.shadow || fitting.includes(charge))) {
      return this.sendParts(false, fitting);
    }
    const refusal = await this.sendParts(true, []);
    return this.isRefused() ? refusal : this.sendParts(false);
  }

  /** Ends this command's turns in its clients' queues, so that the commands behind it can go ahead. */
  endTurns(): void {
    for (const { end } of this.turns.splice(0)) end();
  }

  /** Peeks at the budgets, waits for this command's turn, and returns the charges that are predicted to fit. */
  private async predictFitting(turnsBegun: Promise<unknown>): Promise<Charge[]> {
    const unpredictableChanges = (): number =>
      this.parts.reduce((sum, { queue }) => sum + queue.unpredictableChanges, 0);
    let peeks = this.peek();
    const changesAtPeek = unpredictableChanges();
    await Promise.allSettled([peeks, turnsBegun]);
    // If the app has its own clock, peek again after any change that the prediction misses. Such an app, usually a
    // test, expects the same answers on every run.
    if (this.job.nowMs !== undefined && unpredictableChanges() !== changesAtPeek) peeks = this.peek();
    return (await peeks).flat().flatMap(({ charge, stillFits }) => (stillFits() ? charge : []));
  }

  private peek(): Promise<{ charge: Charge; stillFits: () => boolean }[][]> {
    return Promise.all(
      this.parts.map(async ({ queue, charges }) => {
        const unitsBefore = charges.map((charge) => queue.unitsAnnounced(charge));
        const { outcomes } = await queue.send(this.job.part('peek', charges));
        return charges.map((charge, i) => {
          const { fits, remaining } = outcomes[i];
          const stillFits = (): boolean =>
            fits && queue.unitsAnnounced(charge) - unitsBefore[i] + charge.cost <= remaining;
          return { charge, stillFits };
        });
      }),
    );
  }

  private async sendParts(refusedElsewhere: boolean, fitting?: readonly Charge[]): Promise<StoreResult> {
    const { job, parts, outcomes } = this;
    const turns = parts.map(({ queue, charges }) =>
      queue.announce(
        job.part(job.kind, charges),
        fitting?.filter((charge) => charges.includes(charge)),
      ),
    );
    this.endTurns();
    this.turns.push(...turns);

    const results: StoreResult[] = [];
    const errors: unknown[] = [];
    const answers: Promise<unknown>[] = [];
    for (const [index, { queue, charges }] of parts.entries()) {
      const answer = queue.send(job.part(job.kind, charges, refusedElsewhere), turns[index]).then(
        (result) => results.push(this.record(charges, result)),
        (error: unknown) => errors.push(error),
      );
      answers.push(answer);
      if (job.kind !== 'consume' || refusedElsewhere) continue;
      // Charge one slot at a time. Otherwise two processes could each take the last unit of a different slot, and both
      // be refused.
      await answer;
      if (errors.length > 0) break;
      refusedElsewhere = charges.some((charge) => this.refuses(charge));
    }
    await Promise.all(answers);
    this.endTurns();
    if (errors.length > 0) return this.fail(errors, results.length > 0);

    // If any node's clock is outside the calendar periods that were sent, refund the others and return that node's
    // answer.
    const [fromMs, untilMs] = job.calendarMs ?? [-Infinity, Infinity];
    const unanswered = results.find(({ nowMs }) => nowMs < fromMs || nowMs >= untilMs);
    if (unanswered || this.isRefused()) await this.refundSpent();
    return {
      nowMs: unanswered?.nowMs ?? Math.min(...results.map(({ nowMs }) => nowMs)),
      outcomes: job.charges.flatMap((charge) => unanswered?.outcomes[0] ?? outcomes.get(charge) ?? []),
    };
  }

  private record(charges: readonly Charge[], result: StoreResult): StoreResult {
    result.outcomes.forEach((outcome, index) => this.outcomes.set(charges[index], outcome));
    return result;
  }

  private isRefused(): boolean {
    return this.job.charges.some((charge) => this.refuses(charge));
  }

  private refuses(charge: Charge): boolean {
    return !charge.shadow && this.outcomes.get(charge)?.fits === false;
  }

  /** Refunds what was spent, and throws. It throws a `CommandSkippedError` only if no slot is left changed. */
  private async fail(errors: readonly unknown[], isPartlyApplied: boolean): Promise<never> {
    await this.refundSpent();
    const cause = errors.find((error) => !(error instanceof CommandSkippedError)) ?? errors[0];
    const leavesTraces = isPartlyApplied && !spends(this.job) && this.job.kind !== 'peek';
    if (!leavesTraces || !(cause instanceof CommandSkippedError)) throw cause;
    throw new StoreUnavailableError(`only some slots were changed: ${describeError(cause)}`, { cause });
  }

  /** Refunds every charge that spent, and replaces its outcome with a peek at the budget afterwards. */
  private async refundSpent(): Promise<void> {
    if (!spends(this.job)) return;
    const lapsesAtMsOf = (charge: Charge): number => this.outcomes.get(charge)?.lapsesAtMs ?? 0;
    const refund = async ({ queue, charges }: Part): Promise<void> => {
      const spent = charges.filter(lapsesAtMsOf);
      if (spent.length === 0) return;
      const refunds = spent.map((charge) => ({ ...charge, lapsesAtMs: lapsesAtMsOf(charge) }));
      // The refund is a new job that is never abandoned, so that it is sent even if the caller has stopped waiting.
      const job = new Job({ kind: 'refund', charges: refunds, nowMs: this.job.nowMs, abandoned: false });
      const [, after] = await Promise.all([queue.send(job), queue.send(job.part('peek', spent))]);
      this.record(spent, after);
    };
    await Promise.all(this.parts.map(refund)).catch((cause: unknown) => {
      throw new StoreUnavailableError(`a charge could not be taken back: ${describeError(cause)}`, { cause });
    });
  }
}
