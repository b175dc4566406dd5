import { takesPlace } from '../../core/strategy.js';
import { Timers } from '../../core/timers.js';
import { budgetKey, canNeverFit, type LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import type { LimiterEvents } from '../reporting/events.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Overrides } from '../overrides/overrides.js';
import { type Obstacle, Queues } from './queues.js';
import { Waiter } from './waiter.js';

/** Nobody knows when a place comes free. This process tells of its own, and others' are found by asking. */
const PLACE_POLL_MS = 100;
/** What a refusal quotes when the wait is not known. */
const UNKNOWN_WAIT_MS = 1000;
/** A waiter whose turn comes at its very deadline gets this long for those ahead of it to be answered. */
const GRACE_MS = 25;
/**
 * A waiter keeps its place on one budget while it waits for another, or later calls could take them in turn
 * for ever. It does so only for a wait this short, because nobody else gets the first budget meanwhile.
 */
const MAX_HOLD_MS = 1000;

/** How one call waits. */
export interface WaitOptions {
  /** In place of each limit's own. */
  readonly maxWaitMs?: number;
  readonly signal?: AbortSignal;
}

/** Lets calls wait for room, in order. Only those at the front ask the store, and only when their time has come. */
export class WaitingRoom {
  private readonly queues = new Queues();
  private readonly timers = new Timers();
  /** One listener for each signal, however many calls share it. */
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

  /** Rejects with the signal's reason, having spent nothing. */
  consume(charges: readonly LimitCharge[], options?: WaitOptions): Decision | Promise<Decision> {
    let mayWait = options?.signal !== undefined;
    for (let i = 0; i < charges.length; i++) mayWait ||= maxWaitMsOf(charges[i], options) > 0;
    if (mayWait) return this.wait(charges, options);
    const obstacle = this.size === 0 ? undefined : this.queues.obstacleTo(charges, Infinity);
    return obstacle ? this.refuseBehind(obstacle, charges) : this.ledger.consume(charges);
  }

  /** As a `consume` that does not wait would be answered. */
  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const obstacle = this.queues.obstacleTo(charges, Infinity);
    return obstacle ? this.refuseBehind(obstacle, charges) : this.ledger.peek(charges);
  }

  /** Refuses the waiters, and those to come. */
  close(): void {
    this.isClosed = true;
    this.queues.wakeAll();
  }

  private async wait(charges: readonly LimitCharge[], options: WaitOptions = {}): Promise<Decision> {
    const waiter = new Waiter(++this.tickets, this.timers, this.clock);
    const sharers = options.signal && this.sharersOf(options.signal).add(waiter);
    try {
      return await this.serve(waiter, charges, options);
    } finally {
      this.queues.leave(waiter);
      sharers?.delete(waiter);
    }
  }

  private async serve(
    waiter: Waiter,
    charges: readonly LimitCharge[],
    options: WaitOptions,
  ): Promise<Decision> {
    // Asking whether there is room yet is no offence, so only the final refusal starts a block.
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
        // On memory it must take its place in the queue before the next call comes.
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

  /** An override may have been set or cleared, or have ended, since the charge was made. */
  private maximumNow({ policy, client, limit, computeMaximum }: LimitCharge): number | Promise<number> {
    const override = this.overrides.maximumOf(policy, client);
    if (override !== undefined) return override;
    return typeof policy.maxRequests === 'number' ? policy.maxRequests : (computeMaximum?.() ?? limit);
  }

  private passOn(waiter: Waiter, admission: Decision): Decision {
    if (waiter.claims.length === 0) return admission;
    admission.charges.forEach((charge, i) =>
      this.queues.passOn(waiter, charge, admission.limits[i].remaining),
    );
    return admission;
  }

  /** Takes a place behind the obstacle, or at the front. Returns how long to sleep, or nothing if that is no use. */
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
    waiter.claims = waitMs <= MAX_HOLD_MS ? [...new Set([...waiter.claims, charge])] : [charge];
    if (isTooLate || !this.queues.join(waiter, waiter.claims)) return undefined;
    // Behind others, it is woken when its turn comes.
    if (charge === obstacle?.charge) return leftMs > 0 ? leftMs : GRACE_MS;
    return waitMs || Math.min(leftMs, PLACE_POLL_MS);
  }

  /** Asks once more, with the blocks that waiting left out. */
  private giveUp(refusal: Decision, original: readonly LimitCharge[]): Decision | Promise<Decision> {
    if (refusal.charges.every(({ blockMs }, i) => blockMs === original[i].blockMs)) return refusal;
    return this.ledger.consume(
      refusal.charges.map((charge, i) => ({ ...charge, blockMs: original[i].blockMs })),
    );
  }

  /** Whatever room the budget has belongs to those ahead, so the store is not asked. */
  private refuseBehind({ charge, waitMs }: Obstacle, charges: readonly LimitCharge[]): Decision {
    const { outcomes, nowMs, authority } = this.ledger.recall(charges);
    const index = charges.indexOf(charge);
    const hintMs = takesPlace(charge) ? UNKNOWN_WAIT_MS : 1;
    const retryAtMs = Math.max(outcomes[index].retryAtMs, nowMs + Math.max(waitMs, hintMs));
    const refused = { ...outcomes[index], fits: false, remaining: 0, retryAtMs };
    return new Decision(charges, { nowMs, outcomes: outcomes.with(index, refused) }, authority);
  }

  private sharersOf(signal: AbortSignal): Set<Waiter> {
    const known = this.bySignal.get(signal);
    if (known) return known;
    const sharers = new Set<Waiter>();
    signal.addEventListener('abort', () => sharers.forEach((waiter) => waiter.wake()), { once: true });
    this.bySignal.set(signal, sharers);
    return sharers;
  }
}

function maxWaitMsOf({ policy }: LimitCharge, options: WaitOptions | undefined): number {
  return options?.maxWaitMs ?? policy.maxWaitMs;
}

/** The charges that refuse. The known wait for a place is 0, unless its client is blocked. */
function obstaclesIn({ charges, limits, outcomes, nowMs }: Decision): Obstacle[] {
  return charges.flatMap((charge, index) => {
    if (charge.shadow || limits[index].allowed) return [];
    const blockedMs = Math.max(0, outcomes[index].risesAtMs - nowMs);
    return { charge, waitMs: takesPlace(charge) ? blockedMs : limits[index].retryAfterMs };
  });
}
