import { Timers } from '../../core/timers.js';
import { canNeverFit, type LimitCharge } from '../charge.js';
import { Decision } from '../decision.js';
import type { LimiterEvents } from '../events.js';
import type { Ledger } from '../ledger.js';
import { type Obstacle, Queues } from './queues.js';
import { Waiter } from './waiter.js';

/** Nobody knows when a place comes free. This process tells of its own, and others' are found by asking. */
const PLACE_POLL_MS = 100;
/** What a refusal quotes when the wait is not known. */
const UNKNOWN_WAIT_MS = 1000;

/** How one call waits. */
export interface WaitOptions {
  /** In place of each limit's own. */
  readonly maxWaitMs?: number;
  readonly signal?: AbortSignal;
}

/** Lets calls wait for room, in order. Only the first in a queue asks the store, and only when its time has come. */
export class WaitingRoom {
  private readonly queues = new Queues();
  private readonly timers = new Timers();
  /** One listener for each signal, however many calls share it. */
  private readonly bySignal = new WeakMap<AbortSignal, Set<Waiter>>();
  private tickets = 0;
  private isClosed = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly clock: (() => number) | undefined,
    events: LimiterEvents,
  ) {
    events.on('freed', (charges) => {
      if (!this.queues.isEmpty) for (const charge of charges) this.queues.wakeFirstOn(charge);
    });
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
    const obstacle = this.queues.isEmpty ? undefined : this.queues.obstacleTo(charges, Infinity);
    return obstacle ? this.refuseBehind(obstacle, charges) : this.ledger.consume(charges);
  }

  /** As a `consume` that does not wait would be answered. */
  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const obstacle = this.queues.isEmpty ? undefined : this.queues.obstacleTo(charges, Infinity);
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
    const asking = charges.map((charge) =>
      charge.blockMs > 0 && maxWaitMsOf(charge, options) > 0 ? { ...charge, blockMs: 0 } : charge,
    );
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
        if (decision.allowed || decision.authority === 'none') return decision;
        refusal = decision;
        obstacle = this.queues.obstacleTo(asking, waiter.ticket);
      }

      const sleepMs = this.queueUp(waiter, obstacle, refusal, options);
      if (sleepMs !== undefined) await waiter.sleep(sleepMs);
      else if (obstacle) return this.leaveRefused(waiter, obstacle, asking);
      else return asking.some((charge, i) => charge !== charges[i]) ? this.ledger.consume(charges) : refusal!;
    }
  }

  /** Takes a place behind the obstacle, or at the front. Returns how long to sleep, or nothing if that is no use. */
  private queueUp(
    waiter: Waiter,
    obstacle: Obstacle | undefined,
    refusal: Decision | undefined,
    options: WaitOptions,
  ): number | undefined {
    const refusing = refusal?.charges.filter(({ shadow }, i) => !shadow && !refusal.limits[i].allowed) ?? [];
    if (obstacle) refusing.push(obstacle.charge);
    const maxWaitMs = Math.min(...refusing.map((charge) => maxWaitMsOf(charge, options)));
    if (this.isClosed || maxWaitMs === 0 || refusing.some(canNeverFit)) return undefined;

    const own = refusal && longestWaitIn(refusal);
    const { charge, waitMs } = own && !(obstacle && obstacle.waitMs >= own.waitMs) ? own : obstacle!;
    const leftMs = Math.max(0, maxWaitMs - waiter.waitedMs);
    const isHopeless = charge.strategy === 'concurrency' && waitMs === 0 ? leftMs === 0 : waitMs > leftMs;
    if (isHopeless || !this.queues.join(waiter, charge)) return undefined;
    // Behind others it is woken when its turn comes, which may be at the very deadline.
    if (charge === obstacle?.charge) return Math.max(leftMs, 1);
    return waitMs || Math.min(leftMs, PLACE_POLL_MS);
  }

  private leaveRefused(
    waiter: Waiter,
    obstacle: Obstacle,
    charges: readonly LimitCharge[],
  ): Promise<Decision> {
    this.queues.leave(waiter);
    return this.refuseBehind(obstacle, charges);
  }

  /** Whatever room the budget has belongs to those ahead. */
  private async refuseBehind(
    { charge, waitMs }: Obstacle,
    charges: readonly LimitCharge[],
  ): Promise<Decision> {
    const { outcomes, nowMs, authority } = await this.ledger.peek(charges);
    const index = charges.indexOf(charge);
    const hintMs = charge.strategy === 'concurrency' ? UNKNOWN_WAIT_MS : 1;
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

/** The refusing charge with the longest known wait. A place's is 0, unless its client is blocked. */
function longestWaitIn({ charges, limits, outcomes, nowMs }: Decision): Obstacle {
  const waits = charges.map((charge, index) => {
    if (charge.shadow || limits[index].allowed) return -1;
    return charge.strategy === 'concurrency'
      ? Math.max(0, outcomes[index].risesAtMs - nowMs)
      : limits[index].retryAfterMs;
  });
  const waitMs = Math.max(...waits);
  return { charge: charges[waits.indexOf(waitMs)], waitMs };
}
