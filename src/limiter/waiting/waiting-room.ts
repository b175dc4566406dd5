import { takesPlace } from '../../core/strategy.js';
import { Timers } from '../../core/timers.js';
import { budgetKey, canNeverFit, type LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Overrides } from '../overrides/overrides.js';
import { type Obstacle, Queues } from './queues.js';
import { Waiter } from './waiter.js';

/**
 * How often the first waiter for a concurrency place asks the store again. A release in this process wakes it
 * at once, but a release in another process can be found only by polling.
 */
const PLACE_POLL_MS = 100;
/** The wait that a refusal reports for a concurrency limit, where the real wait cannot be known. */
const UNKNOWN_WAIT_MS = 1000;
/**
 * Extra time for a waiter whose turn comes exactly at its deadline, so that the store can first answer those
 * ahead of it.
 */
const GRACE_MS = 25;
/**
 * The longest wait for one budget during which a waiter also keeps its position in other budgets' queues.
 * Without those positions, later calls could use up its budgets in turn and starve it. The time is short
 * because it holds up everyone behind it in those queues.
 */
const MAX_HOLD_MS = 1000;

/** The options of one call that control its wait for room. */
export interface WaitOptions {
  /** How long the call may wait, instead of each limit's own `maxWaitMs`. */
  readonly maxWaitMs?: number;
  readonly signal?: AbortSignal;
}

/**
 * Lets calls wait for room in a budget, in order of arrival. Only the calls at the front of a queue ask the
 * store, and they sleep until it is expected to have room.
 */
export class WaitingRoom {
  private readonly queues = new Queues();
  private readonly timers = new Timers();
  /**
   * The waiters that use each `AbortSignal`, so that a signal needs only one listener however many calls share
   * it.
   */
  private readonly bySignal = new WeakMap<AbortSignal, Set<Waiter>>();
  private tickets = 0;
  private isClosed = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly overrides: Overrides,
    private readonly clock: (() => number) | undefined,
    events: LimiterEvents,
  ) {
    events.on('freed', (charges) => {
      if (this.size > 0) for (const charge of charges) this.queues.wakeFirst(budgetKey(charge));
    });
    events.on('overridden', () => this.queues.wakeAll());
  }

  /** How many calls are waiting. */
  get size(): number {
    return this.queues.size;
  }

  /**
   * Spends the charges, first waiting for room if `maxWaitMs` allows. A call that may not wait is refused if
   * others are waiting on its budget. If the signal aborts, it rejects with the signal's reason and spends
   * nothing.
   */
  consume(charges: readonly LimitCharge[], options?: WaitOptions): Decision | Promise<Decision> {
    let mayWait = options?.signal !== undefined;
    for (let i = 0; i < charges.length; i++) mayWait ||= maxWaitMsOf(charges[i], options) > 0;
    if (mayWait) return this.wait(charges, options);
    const obstacle = this.size === 0 ? undefined : this.queues.obstacleTo(charges, Infinity);
    return obstacle ? this.refuseBehind(obstacle, charges) : this.ledger.consume(charges);
  }

  /** Returns the decision that a `consume` with no waiting would get, and spends nothing. */
  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const obstacle = this.queues.obstacleTo(charges, Infinity);
    return obstacle ? this.refuseBehind(obstacle, charges) : this.ledger.peek(charges);
  }

  /** Ends all waiting. Each waiter is woken and is refused unless it fits at once, and later calls do not wait. */
  close(): void {
    this.isClosed = true;
    this.queues.wakeAll();
  }

  private async wait(charges: readonly LimitCharge[], options: WaitOptions = {}): Promise<Decision> {
    const waiter = new Waiter(++this.tickets, this.timers, this.clock);
    const waiters = options.signal && this.waitersOn(options.signal).add(waiter);
    try {
      return await this.serve(waiter, charges, options);
    } finally {
      this.queues.leave(waiter);
      waiters?.delete(waiter);
    }
  }

  private async serve(
    waiter: Waiter,
    charges: readonly LimitCharge[],
    options: WaitOptions,
  ): Promise<Decision> {
    // Set `blockMs` to 0 while waiting, so that these attempts do not get the client blocked. Only the final
    // refusal, in `giveUp`, can start a block.
    const asking = charges.map((charge) => ({
      ...charge,
      blockMs: maxWaitMsOf(charge, options) > 0 ? 0 : charge.blockMs,
    }));
    for (;;) {
      options.signal?.throwIfAborted();
      let obstacle = this.queues.obstacleTo(asking, waiter.ticket);
      let refusal: Decision | undefined;
      if (!obstacle) {
        const answer = this.ledger.consume(asking);
        // Do not await a synchronous answer, so that this call joins the queue before any later call runs.
        const decision = answer instanceof Decision ? answer : await answer;
        if (options.signal?.aborted) await this.ledger.refund(decision);
        options.signal?.throwIfAborted();
        if (decision.allowed) return this.passOn(waiter, decision);
        if (decision.authority === 'none') return decision;
        refusal = decision;
        obstacle = this.queues.obstacleTo(asking, waiter.ticket);
      }

      const sleepMs = this.queueUp(waiter, obstacle, refusal, options);
      if (sleepMs === undefined)
        return obstacle ? this.refuseBehind(obstacle, asking) : this.giveUp(refusal!, charges);
      await waiter.sleep(sleepMs);
      for (const [i, charge] of charges.entries()) {
        const maximum = this.maximumNow(charge);
        asking[i].limit = typeof maximum === 'number' ? maximum : await maximum;
      }
    }
  }

  /**
   * Returns the charge's current maximum. An override may have been set, cleared or ended while the call was
   * waiting.
   */
  private maximumNow({ policy, client, limit, computeMaximum }: LimitCharge): number | Promise<number> {
    const override = this.overrides.maximumOf(policy, client);
    if (override !== undefined) return override;
    return typeof policy.maxRequests === 'number' ? policy.maxRequests : (computeMaximum?.() ?? limit);
  }

  private passOn(waiter: Waiter, admission: Decision): Decision {
    if (waiter.queuedCharges.length === 0) return admission;
    admission.charges.forEach((charge, i) =>
      this.queues.passOn(waiter, charge, admission.limits[i].remaining),
    );
    return admission;
  }

  /**
   * Queues the waiter for a budget that has earlier waiters (`obstacle`) or that refused it (`refusal`).
   * Returns how long it should sleep. Returns undefined if it should give up, because it cannot be admitted
   * within `maxWaitMs` or cannot be queued.
   */
  private queueUp(
    waiter: Waiter,
    obstacle: Obstacle | undefined,
    refusal: Decision | undefined,
    options: WaitOptions,
  ): number | undefined {
    const obstacles = [...(obstacle ? [obstacle] : []), ...(refusal ? obstaclesIn(refusal) : [])];
    const maxWaitMs = Math.min(...obstacles.map(({ charge }) => maxWaitMsOf(charge, options)));
    if (this.isClosed || maxWaitMs === 0 || obstacles.some(({ charge }) => canNeverFit(charge)))
      return undefined;

    const { charge, waitMs } = obstacles.reduce((longest, each) =>
      each.waitMs > longest.waitMs ? each : longest,
    );
    const leftMs = maxWaitMs - waiter.waitedMs;
    const isTooLate = waitMs > 0 ? waitMs > leftMs : leftMs <= (takesPlace(charge) ? 0 : -GRACE_MS);
    waiter.queuedCharges = waitMs <= MAX_HOLD_MS ? [...new Set([...waiter.queuedCharges, charge])] : [charge];
    if (isTooLate || !this.queues.join(waiter, waiter.queuedCharges)) return undefined;
    // A waiter that is behind others sleeps until its deadline, because `Queues` wakes it when its turn comes.
    if (charge === obstacle?.charge) return leftMs > 0 ? leftMs : GRACE_MS;
    return waitMs || Math.min(leftMs, PLACE_POLL_MS);
  }

  /**
   * Returns the final decision for a call that stops waiting. If a limit has `blockSeconds`, it asks the store
   * once more with the original `blockMs`, so that the refusal starts its block.
   */
  private giveUp(refusal: Decision, original: readonly LimitCharge[]): Decision | Promise<Decision> {
    if (refusal.charges.every(({ blockMs }, i) => blockMs === original[i].blockMs)) return refusal;
    return this.ledger.consume(
      refusal.charges.map((charge, i) => ({ ...charge, blockMs: original[i].blockMs })),
    );
  }

  /**
   * Refuses a call because earlier calls are waiting on its budget. It does not ask the store, since any room
   * goes to them.
   */
  private refuseBehind({ charge, waitMs }: Obstacle, charges: readonly LimitCharge[]): Decision {
    const { outcomes, nowMs, authority } = this.ledger.recall(charges);
    const index = charges.indexOf(charge);
    const hintMs = takesPlace(charge) ? UNKNOWN_WAIT_MS : 1;
    const retryAtMs = Math.max(outcomes[index].retryAtMs, nowMs + Math.max(waitMs, hintMs));
    const refused = { ...outcomes[index], fits: false, remaining: 0, retryAtMs };
    return new Decision(charges, { nowMs, outcomes: outcomes.with(index, refused) }, authority);
  }

  private waitersOn(signal: AbortSignal): Set<Waiter> {
    const known = this.bySignal.get(signal);
    if (known) return known;
    const waiters = new Set<Waiter>();
    signal.addEventListener('abort', () => waiters.forEach((waiter) => waiter.wake()), { once: true });
    this.bySignal.set(signal, waiters);
    return waiters;
  }
}

function maxWaitMsOf({ policy }: LimitCharge, options: WaitOptions | undefined): number {
  return options?.maxWaitMs ?? policy.maxWaitMs;
}

/**
 * Returns the charges that caused a refusal, each with its known wait. For a concurrency limit that wait is the
 * rest of any block, and otherwise 0, because nobody knows when a place will be released.
 */
function obstaclesIn({ charges, limits, outcomes, nowMs }: Decision): Obstacle[] {
  return charges.flatMap((charge, index) => {
    if (charge.shadow || limits[index].allowed) return [];
    const blockedMs = Math.max(0, outcomes[index].risesAtMs - nowMs);
    return { charge, waitMs: takesPlace(charge) ? blockedMs : limits[index].retryAfterMs };
  });
}
