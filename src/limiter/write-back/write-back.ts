import { Timers } from '../../core/timers.js';
import type { LimitCharge } from '../charges/charge.js';
import type { Backlog } from './backlog.js';
import { StoreTimeoutError } from '../shared/deadlines.js';
import type { Link, Sender } from '../shared/link.js';
import type { LocalBudget } from '../shared/local-budget.js';
import type { OperationWriter } from './operation-writer.js';
import { Failure } from '../shared/reply.js';

/** The most operations in one round of writes. With `PAUSE_MS` between rounds, that is at most 2,000 a second. */
const OPERATIONS_PER_ROUND = 100;
const PAUSE_MS = 50;
/** The pause after a round in which nothing could be written. */
const LONG_PAUSE_MS = 500;
/**
 * How many operations a round visits while the store is failing. It can be large, since it then only drops
 * lapsed ones.
 */
const OPERATIONS_PER_SWEEP = 2000;
/** `flush` gives up after this many passes in a row that write nothing. */
const MAX_FRUITLESS_PASSES = 3;

/**
 * Decides when pending operations are written to the store: in background rounds at a limited rate, at once
 * when a check needs their budget, and all together on `flush`.
 */
export class WriteBack {
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  /**
   * Where the next round continues among the pending budgets, so that one which keeps failing does not hold up
   * the others.
   */
  private cursor: Iterator<LocalBudget, undefined> = [].values();
  /** How many operations are sent at once. It shrinks when the store cannot answer that many in time. */
  private roundSize = OPERATIONS_PER_ROUND;
  private writtenCount = 0;
  private isClosed = false;

  constructor(
    private readonly link: Link,
    private readonly backlog: Backlog,
    private readonly writer: OperationWriter,
  ) {}

  /**
   * Schedules the next background round of writes, unless one is scheduled. Rounds repeat until nothing is
   * pending.
   */
  wake(pauseMs: number = PAUSE_MS): void {
    if (this.isClosed) return;
    this.timer ??= this.timers.after(pauseMs, async () => {
      const before = this.writtenCount;
      const failed = await this.writeRound(this.nextRound());
      const isDone = this.backlog.budgets.pendingCount === 0;
      this.timer = undefined;
      if (!isDone) this.wake(failed.length > 0 && this.writtenCount === before ? LONG_PAUSE_MS : PAUSE_MS);
      this.backlog.reportOverflow(isDone ? 0 : undefined);
    });
  }

  /** Writes all that is pending on a budget. Resolves to the failure that stopped it, if any. */
  private write(budget: LocalBudget, sender: Sender): Promise<Failure | undefined> {
    return (budget.writing ??= this.writeAll(budget, sender));
  }

  /**
   * Writes all pending operations now, with no pauses. It gives up if the store fails a probe, or several
   * passes write nothing. The first probe's timeout counts from `sinceMs`.
   */
  async flush(sinceMs?: number): Promise<void> {
    // Probe a failing store before listing the pending budgets. When it recovers it answers its old commands
    // first, and those late answers can add operations.
    if (this.link.isFailing && (await this.link.probe(sinceMs))) return;
    if (await this.writeNow([...this.backlog.budgets.pending()]))
      await this.writeNow([...this.backlog.budgets.pending()]);
  }

  /**
   * Writes the pending operations of these budgets, within the caller's timeout. Resolves to a failure if it
   * could not. That failure always means "not applied", since the caller's own command has not been sent.
   */
  async writeFirst(charges: readonly LimitCharge[], sinceMs: number): Promise<Failure | undefined> {
    if (this.link.standingFailure) return this.link.standingFailure;
    const pending = charges
      .flatMap((charge) => this.backlog.budgets.find(charge) ?? [])
      .filter((each) => each.isPending);
    const writes = Promise.all(pending.map((budget) => this.write(budget, 'caller')));
    return this.link.deadlines.limit(writes, sinceMs).then(
      (failures) => failures.flatMap((failure) => (failure ? new Failure(failure.error) : []))[0],
      (error: unknown) => new Failure(error),
    );
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  /**
   * Writes these budgets, retrying those that fail for as long as there is progress. Resolves to whether all
   * were written.
   */
  private async writeNow(left: LocalBudget[]): Promise<boolean> {
    const { link } = this;
    for (let fruitless = 0; left.length > 0;) {
      if (fruitless === MAX_FRUITLESS_PASSES) return false;
      if ((link.isFailing || fruitless > 0) && (await link.probe())) return false;
      if (fruitless > 1) {
        await this.writer.deadlinesPassed(left);
        // A round that began before the deadlines cannot send anything again, so the last pass must not join it.
        await Promise.all(left.map(({ writing }) => writing));
      }
      const { writtenCount, roundSize } = this;
      const queue = left.values();
      const failed = [];
      for (let round; failed.length < roundSize && (round = takeRound(queue, this.roundSize)).length > 0;)
        failed.push(...(await this.writeRound(round)));
      left = [...queue, ...failed];
      // Count the pass as progress if timeouts have shrunk `roundSize`, since sending fewer at once may succeed.
      const isSmaller =
        this.roundSize < roundSize && (failed.length > 1 || failed[0]?.operations.length > this.roundSize);
      fruitless = this.writtenCount > writtenCount || isSmaller ? 0 : fruitless + 1;
    }
    return true;
  }

  /**
   * Returns the budgets for the next round. While the store is failing, it returns none, and only drops lapsed
   * operations.
   */
  private nextRound(): LocalBudget[] {
    const size = this.link.isFailing ? OPERATIONS_PER_SWEEP : this.roundSize;
    let round = takeRound(this.cursor, size);
    if (round.length === 0) round = takeRound((this.cursor = this.backlog.budgets.pending()), size);
    if (!this.link.isFailing) return round;
    for (const budget of round) if (!budget.writing) this.backlog.dropLapsed(budget);
    return [];
  }

  /**
   * Writes these budgets at the same time, and resolves to those that failed. It shrinks `roundSize` if most of
   * them timed out, and otherwise lets it grow back.
   */
  private async writeRound(round: readonly LocalBudget[]): Promise<LocalBudget[]> {
    const failures = await Promise.all(round.map((budget) => this.write(budget, 'background')));
    const timeouts = failures.filter((failure) => failure?.error instanceof StoreTimeoutError).length;
    if (timeouts > round.length / 2) this.roundSize = Math.ceil(this.roundSize / 4);
    else if (round.length > 0)
      this.roundSize = Math.min(Math.ceil(this.roundSize * 1.1), OPERATIONS_PER_ROUND);
    return round.filter((_, index) => failures[index]);
  }

  /**
   * Writes a budget's operations, and then any block, until nothing is pending or a write fails. It loops,
   * because checks that are decided without the store meanwhile can add operations.
   */
  private async writeAll(budget: LocalBudget, sender: Sender): Promise<Failure | undefined> {
    const { link, writer } = this;
    // If the store is failing, probe it first. A write with no reply could not be retried until its whole
    // timeout had passed.
    let failure = await (link.isFailing ? (link.standingFailure ?? link.probe()) : undefined);
    while (!failure && this.backlog.dropLapsed(budget)) {
      const operations = budget.independentOperations.slice(0, this.roundSize);
      // Send all but the first write as `background`, so that if they fail together, `Link` counts only one
      // failure.
      const writes = operations.map((each, i) => writer.write(budget, each, i === 0 ? sender : 'background'));
      const failures = await Promise.all(writes.length > 0 ? writes : [writer.writeBlock(budget, sender)]);
      this.writtenCount += failures.filter((each) => !each).length;
      failure = failures.find((each) => each);
    }
    this.backlog.budgets.change(budget, () => (budget.writing = undefined));
    return failure;
  }
}

/** Takes budgets from a queue until they have `size` operations in all. */
function takeRound(queue: Iterator<LocalBudget, undefined>, size: number): LocalBudget[] {
  const round = [];
  for (let budget; size > 0 && (budget = queue.next().value); size -= Math.max(1, budget.operations.length))
    round.push(budget);
  return round;
}
