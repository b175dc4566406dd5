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

/** Whether `Thresholds` needs to hear of this decision at all. */
export function hasThresholds({ charges }: Decision): boolean {
  for (let i = 0; i < charges.length; i++) if (charges[i].policy.thresholds.length > 0) return true;
  return false;
}

/** No usage is a share of a maximum of 0 or `Infinity`. */
function canFire({ policy, limit }: LimitCharge): boolean {
  return policy.thresholds.length > 0 && limit > 0 && limit < Infinity;
}

/**
 * Emits `threshold` events by what stands once a call has ended. It asks the store only when a call's own
 * outcome shows that a threshold may be due. No method rejects.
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
    events.on('storeUp', () => this.watches.forEach((watch) => this.judge(watch)));
  }

  /** A call has been decided. If it was admitted, its cost does not stand until `end` or `drop`. */
  begin(decision: Decision): void {
    if (!decision.allowed) return this.addRefusal(decision);
    for (const [line, outcome] of linesOf(decision)) {
      const { charge } = line;
      if (takesPlace(charge)) {
        // A place is given back when its call ends, so it is judged while it is held.
        for (const share of outcome ? sharesCrossedBy(charge, outcome) : []) this.fire(charge, share);
        continue;
      }
      this.watchOf(charge).open.add(line);
      if (outcome) this.fired.noteCount(budgetKey(charge), usedOf(charge, outcome) - charge.cost);
    }
  }

  /** An admitted call has ended, and has been refunded if it is going to be. */
  end(decision: Decision): void {
    for (const [line, outcome] of linesOf(decision)) {
      const watch = this.watches.get(budgetKey(line.charge));
      if (!watch?.open.delete(line)) continue;
      if (outcome) watch.addCost(line.charge, outcome, line.cost);
      this.judge(watch);
    }
  }

  /** An admitted call is going to be undone, though its refund has not been sent. */
  drop(decision: Decision): void {
    for (const [line] of linesOf(decision)) {
      const watch = this.watches.get(budgetKey(line.charge));
      if (watch?.open.delete(line)) this.judge(watch);
    }
  }

  /** The work in progress on these budgets, or on all. Undefined if there is none. */
  workOn(charges?: readonly LimitCharge[]): Promise<unknown> | undefined {
    if (this.watches.size === 0) return undefined;
    const watches = charges?.map((charge) => this.watches.get(budgetKey(charge))) ?? [
      ...this.watches.values(),
    ];
    const work = watches.flatMap((watch) => watch?.work ?? []);
    return work.length > 0 ? Promise.all(work) : undefined;
  }

  /** Finishes the work in progress. What comes due after this fires at the client's next request, on any node. */
  async close(): Promise<void> {
    await this.workOn();
    this.isClosed = true;
  }

  private addRefusal({ charges, outcomes, degraded }: Decision): void {
    charges.forEach((charge, i) => {
      const outcome = outcomes[i];
      if (degraded || outcome.fits || charge.shadow || !canFire(charge) || takesPlace(charge)) return;
      const used = usedOf(charge, outcome);
      // A block, a queue of waiting calls or a cost above the maximum can refuse a client that has budget left.
      if (used + charge.cost <= charge.limit || canNeverFit(charge) || hidesUsage(outcome)) return;
      this.fired.noteCount(budgetKey(charge), used);
      const watch = this.watchOf(charge);
      watch.refusedUntilMs = watch.isFixed ? outcome.retryAtMs : Infinity;
      watch.highest = Math.max(watch.highest, used);
      this.judge(watch);
    });
  }

  /** A write-back can have lost a long key, which the event needs. The client's next request then fires it. */
  private addSpent(charge: LimitCharge, outcome: Outcome): void {
    if (!canFire(charge) || charge.key === undefined || outcome.lapsesAtMs === 0) return;
    if (takesPlace(charge))
      return sharesCrossedBy(charge, outcome).forEach((share) => this.fire(charge, share));
    const watch = this.watches.get(budgetKey(charge)) ?? this.watchOf(charge);
    watch.addCost(charge, outcome, charge.cost);
    this.judge(watch);
  }

  private rearm(charge: LimitCharge): void {
    if (charge.policy.thresholds.length === 0 || takesPlace(charge)) return;
    const key = budgetKey(charge);
    // The charge of a reset has no maximum, so it must not replace that of a call in progress.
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

  private judge(watch: Watch): void {
    if (watch.isQueued) return;
    if (this.isClosed || !this.mayBeDue(watch)) return this.removeIfIdle(watch);
    watch.isQueued = true;
    this.enqueue(watch, async () => {
      watch.isQueued = false;
      if (this.mayBeDue(watch)) await this.fireWhatIsDue(watch);
    });
  }

  /** Whether the store is worth asking. The open calls are added up only if a threshold would be due with them. */
  private mayBeDue(watch: Watch): boolean {
    // The charge of a write-back knows only its own period, and cannot be read once that is over.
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

    // A bucket refills even while it is being read, so its own outcomes are used where they are enough.
    const isRead = reading && mustRead && !hidesUsage(reading.budget);
    const used = isRead ? Math.min(highest, usedOf(charge, reading.budget)) : highest;
    const standing = used - Math.max(openCost, watch.openCost);
    if (watch.highest === highest) watch.highest = used;
    if (reading && reading.nowMs >= watch.refusedUntilMs) watch.refusedUntilMs = 0;
    // The maximum has changed meanwhile. The call that brought the new one is judged next.
    if (watch.charge.limit !== charge.limit) return;

    const due = this.dueAt(watch, standing);
    const marked = due.filter((share) => reading && (isFixed || share === 1));
    const unmarked = due.filter((share) => !isFixed && share !== 1);
    for (const share of unmarked) watch.crossed.delete(share);
    for (const share of unmarked) this.fire(charge, share);
    if (!reading || marked.length === 0) return;

    // The time at which a blocked budget next rises is the end of the block, and not of the period.
    const endMs = reading.budget.fits ? reading.budget.risesAtMs : watch.lapsesAtMs;
    const { won, isComplete, untilMs } = await claimShares(this.ledger, charge, marked, reading, endMs);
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

  /** A watch whose judgement an outage prevented is kept, and judged again when the store is back. */
  private removeIfIdle(watch: Watch): void {
    if (watch.open.size > 0 || watch.work || (this.ledger.outage && this.mayBeDue(watch))) return;
    this.watches.delete(budgetKey(watch.charge));
  }
}

/** What a decision paid to limits with thresholds. What was counted without the store has no outcome yet. */
function linesOf({ receipt, charges, outcomes, degraded }: Decision): [ReceiptLine, Outcome | undefined][] {
  return (receipt?.lines ?? [])
    .filter(({ charge }) => canFire(charge))
    .map((line) => {
      const outcome = outcomes[charges.findIndex((charge) => isSameBudget(charge, line.charge))];
      return [line, degraded ? undefined : outcome];
    });
}
