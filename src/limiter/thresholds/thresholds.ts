import { describeError } from '../../core/errors.js';
import type { Outcome } from '../../core/store.js';
import { takesPlace } from '../../core/strategy.js';
import { budgetKey, canNeverFit, isSameBudget, type LimitCharge } from '../charges/charge.js';
import { type Decision, usedOf } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Ledger } from '../ledger/ledger.js';
import type { ReceiptLine } from '../charges/receipt.js';
import { FiredThresholds } from './fired.js';
import { claimShares, endRound, readBudget } from './markers.js';
import { hidesUsage, sharesCrossedBy, Watch } from './watch.js';

/**
 * Whether any limit in the decision has `thresholds`. If none has, the decision need not be passed to
 * `Thresholds`.
 */
export function hasThresholds({ charges }: Decision): boolean {
  for (let i = 0; i < charges.length; i++) if (charges[i].policy.thresholds.length > 0) return true;
  return false;
}

/**
 * Whether the charge has thresholds that can be reached. They are shares of the maximum, so it must not be 0 or
 * `Infinity`.
 */
function canFire({ policy, limit }: LimitCharge): boolean {
  return policy.thresholds.length > 0 && limit > 0 && limit < Infinity;
}

/**
 * Emits a `threshold` event when a budget's usage reaches one of its policy's `thresholds`. A call's cost
 * counts only once the call has ended, since until then it may be refunded or settled. The store is asked only
 * if a call's own outcome shows that a threshold may have been reached. No method rejects.
 */
export class Thresholds {
  private readonly watches = new Map<string, Watch>();
  private readonly fired: FiredThresholds;
  private isClosed = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly events: LimiterEvents,
  ) {
    this.fired = new FiredThresholds(() => ledger.now());
    events.on('spent', (charge, outcome) => this.addSpent(charge, outcome));
    events.on('adjusted', (kind, charges) => kind === 'reset' && charges.forEach((each) => this.rearm(each)));
    events.on('storeUp', () => this.watches.forEach((watch) => this.queueCheck(watch)));
  }

  /**
   * Records a new decision. An admitted cost is held as open, and does not count towards a threshold until
   * `end`. A refusal is checked at once.
   */
  begin(decision: Decision): void {
    for (const charge of decision.charges)
      if (charge.policy.thresholds.length > 0) this.fired.noteMaximum(budgetKey(charge), charge.limit);
    if (!decision.allowed) return this.addRefusal(decision);
    for (const [line, outcome] of linesOf(decision)) {
      const { charge } = line;
      if (takesPlace(charge)) {
        // Fire a concurrency limit's thresholds now, because its place will have been released by the time the
        // call ends.
        for (const share of outcome ? sharesCrossedBy(charge, outcome) : []) this.fire(charge, share);
        continue;
      }
      this.watchOf(charge).open.add(line);
      if (outcome) this.fired.noteCount(budgetKey(charge), usedOf(charge, outcome) - charge.cost);
    }
  }

  /**
   * Counts what an admitted call finally cost, and fires any thresholds that are due. Call it after any refund
   * is made.
   */
  end(decision: Decision): void {
    for (const [line, outcome] of linesOf(decision)) {
      const watch = this.watches.get(budgetKey(line.charge));
      if (!watch?.open.delete(line)) continue;
      if (outcome) watch.addCost(line.charge, outcome, line.cost);
      this.queueCheck(watch);
    }
  }

  /**
   * Stops tracking an admitted call without counting its cost. Use it instead of `end` when the refund is sent
   * later.
   */
  drop(decision: Decision): void {
    for (const [line] of linesOf(decision)) {
      const watch = this.watches.get(budgetKey(line.charge));
      if (watch?.open.delete(line)) this.queueCheck(watch);
    }
  }

  /**
   * Returns a promise for the threshold checks in progress on these budgets, or on all budgets if none are
   * given. Returns undefined if there are no such checks.
   */
  checksInProgress(charges?: readonly LimitCharge[]): Promise<unknown> | undefined {
    if (this.watches.size === 0) return undefined;
    const watches = charges?.map((charge) => this.watches.get(budgetKey(charge))) ?? [
      ...this.watches.values(),
    ];
    const work = watches.flatMap((watch) => watch?.work ?? []);
    return work.length > 0 ? Promise.all(work) : undefined;
  }

  /**
   * Waits for the threshold checks in progress, and starts no more. A threshold that is reached later fires at
   * the client's next request, in any process.
   */
  async close(): Promise<void> {
    await this.checksInProgress();
    this.isClosed = true;
  }

  private addRefusal({ charges, outcomes, degraded }: Decision): void {
    charges.forEach((charge, i) => {
      const outcome = outcomes[i];
      if (degraded || outcome.fits || charge.shadow || !canFire(charge) || takesPlace(charge)) return;
      const used = usedOf(charge, outcome);
      // Ignore a refusal that does not show that the budget is used up. A block, a queue of waiting calls, or a
      // cost above the maximum can each refuse a client that has units left.
      if (used + charge.cost <= charge.limit || canNeverFit(charge) || hidesUsage(outcome)) return;
      this.fired.noteCount(budgetKey(charge), used);
      const watch = this.watchOf(charge);
      watch.refusedUntilMs = watch.isFixed ? outcome.retryAtMs : Infinity;
      watch.highest = Math.max(watch.highest, used);
      this.queueCheck(watch);
    });
  }

  /**
   * Counts a cost that the store recorded outside a check, from `settle` or after an outage. It skips a charge
   * with no `key`, since the event needs one and long keys are not kept during an outage. The client's next
   * request then fires the threshold.
   */
  private addSpent(charge: LimitCharge, outcome: Outcome): void {
    if (!canFire(charge) || charge.key === undefined || outcome.lapsesAtMs === 0) return;
    if (takesPlace(charge))
      return sharesCrossedBy(charge, outcome).forEach((share) => this.fire(charge, share));
    const watch = this.watches.get(budgetKey(charge)) ?? this.watchOf(charge);
    watch.addCost(charge, outcome, charge.cost);
    this.queueCheck(watch);
  }

  private rearm(charge: LimitCharge): void {
    if (charge.policy.thresholds.length === 0 || takesPlace(charge)) return;
    const key = budgetKey(charge);
    // Do not call `watchOf` on an existing watch. It would replace the watch's charge with this one, which has
    // no maximum.
    const watch = this.watches.get(key) ?? this.watchOf(charge);
    watch.highest = watch.refusedUntilMs = 0;
    this.fired.forget(key);
    this.enqueue(watch, () => {
      this.fired.forget(key);
      return endRound(this.ledger, charge);
    });
  }

  private watchOf(charge: LimitCharge): Watch {
    const key = budgetKey(charge);
    const watch = this.watches.get(key) ?? new Watch(charge);
    watch.charge = charge;
    this.watches.set(key, watch);
    return watch;
  }

  private queueCheck(watch: Watch): void {
    if (watch.isQueued) return;
    if (this.isClosed || !this.mayBeDue(watch)) return this.removeIfIdle(watch);
    watch.isQueued = true;
    this.enqueue(watch, async () => {
      watch.isQueued = false;
      if (this.mayBeDue(watch)) await this.fireWhatIsDue(watch);
    });
  }

  /**
   * Whether a threshold may be due on this budget, so that the store should be asked. It tests `highest` alone
   * first, to avoid adding up the costs of unfinished calls on every request.
   */
  private mayBeDue(watch: Watch): boolean {
    // A charge that was written back after an outage has no `schedule` to compute later periods from, so its
    // budget cannot be read once its own period has ended.
    const { periodsMs, schedule } = watch.charge;
    if (periodsMs && !schedule && this.ledger.now() >= periodsMs.at(-1)!) return false;
    return (
      this.dueAt(watch, watch.highest).length > 0 &&
      this.dueAt(watch, watch.highest - watch.openCost).length > 0
    );
  }

  private dueAt(watch: Watch, standing: number): number[] {
    const { charge } = watch;
    return watch
      .sharesAt(standing)
      .filter((share) => !this.fired.has(budgetKey(charge), charge.limit, share));
  }

  private async fireWhatIsDue(watch: Watch): Promise<void> {
    const { charge, highest, openCost, isFixed } = watch;
    const mayUseMarkers = isFixed || this.dueAt(watch, highest).includes(1);
    const mustRead = isFixed || watch.hasGivenBack;
    const reading = mustRead || mayUseMarkers ? await readBudget(this.ledger, charge) : undefined;
    if (!reading && (mustRead || mayUseMarkers)) return;

    // Use the count from the store only if it is needed, and otherwise the highest count that the calls saw. A
    // token bucket refills during the read, so the store's count could miss a threshold that was reached.
    const isRead = reading && mustRead && !hidesUsage(reading.budget);
    const used = isRead ? Math.min(highest, usedOf(charge, reading.budget)) : highest;
    const standing = used - Math.max(openCost, watch.openCost);
    if (watch.highest === highest) watch.highest = used;
    if (reading && reading.nowMs >= watch.refusedUntilMs) watch.refusedUntilMs = 0;
    // Stop if the maximum changed during the read. The call that brought the new maximum triggers its own check.
    if (watch.charge.limit !== charge.limit) return;

    const due = this.dueAt(watch, standing);
    const marked = due.filter((share) => reading && (isFixed || share === 1));
    const unmarked = due.filter((share) => !isFixed && share !== 1);
    for (const share of unmarked) watch.crossed.delete(share);
    for (const share of unmarked) this.fire(charge, share);
    if (!reading || marked.length === 0) return;

    // Find the end of the period. If the budget is blocked, `risesAtMs` is the end of the block, so use
    // `lapsesAtMs`.
    const endMs = reading.budget.fits ? reading.budget.risesAtMs : watch.lapsesAtMs;
    const claims = marked.map((share) => ({
      share,
      repeats: this.fired.repeatsOf(budgetKey(charge), charge.limit, share),
    }));
    const { won, isComplete, untilMs } = await claimShares(this.ledger, charge, claims, reading, endMs);
    for (const share of won) this.fire(charge, share);
    if (!isComplete) return;
    this.fired.add(budgetKey(charge), charge.limit, marked, isFixed ? standing : 0, untilMs);
    watch.crossed.delete(1);
    if (marked.includes(1)) watch.refusedUntilMs = 0;
  }

  private fire(charge: LimitCharge, share: number): void {
    this.events.emit('threshold', charge, share);
  }

  private enqueue(watch: Watch, task: () => Promise<void>): void {
    const policy = JSON.stringify(watch.charge.policy.name);
    const warn = (error: unknown): void =>
      void this.events.emit(
        'warning',
        `A threshold of the policy ${policy} may not fire: ${describeError(error)}`,
      );
    const work: Promise<void> = (watch.work ?? Promise.resolve())
      .then(task)
      .catch(warn)
      .then(() => {
        if (watch.work === work) watch.work = undefined;
        this.removeIfIdle(watch);
      });
    watch.work = work;
  }

  /**
   * Deletes a watch that has no unfinished calls and no work queued. During an outage it keeps one whose
   * threshold may be due, so that it is checked again when the store is back.
   */
  private removeIfIdle(watch: Watch): void {
    if (watch.open.size > 0 || watch.work || (this.ledger.outage && this.mayBeDue(watch))) return;
    this.watches.delete(budgetKey(watch.charge));
  }
}

/**
 * Returns the decision's receipt lines for limits with thresholds, each with its outcome. The outcome is
 * undefined if the decision was made without the store, since the true count is then unknown.
 */
function linesOf({ receipt, charges, outcomes, degraded }: Decision): [ReceiptLine, Outcome | undefined][] {
  return (receipt?.lines ?? [])
    .filter(({ charge }) => canFire(charge))
    .map((line) => {
      const outcome = outcomes[charges.findIndex((charge) => isSameBudget(charge, line.charge))];
      return [line, degraded ? undefined : outcome];
    });
}
