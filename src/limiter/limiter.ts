import { EventEmitter } from 'node:events';
import { UnreadableBudgetError } from '../core/errors.js';
import type { CommandKind, Outcome, RateLimitStore, StoreCommand } from '../core/store.js';
import { MemoryStore } from '../stores/memory/memory-store.js';
import { Breaker } from './breaker.js';
import { distinct, type LimitCharge } from './charge.js';
import { labelOf } from './client.js';
import { Decision, uncounted } from './decision.js';
import type { LimiterEvents } from './events.js';
import { RefusalCache } from './refusal-cache.js';

/** The wait quoted when the store is down and a policy says `'deny'`. */
const OUTAGE_RETRY_MS = 1000;

export interface LimiterOptions {
  /** Without one, budgets live in this process's memory. */
  readonly store: RateLimitStore | undefined;
  readonly clock: (() => number) | undefined;
  readonly maxKeys: number;
  readonly storeTimeoutMs: number;
}

/** Turns charges into decisions, whether or not the store is there. On memory it answers without a promise. */
export class Limiter {
  readonly events: LimiterEvents = new EventEmitter().setMaxListeners(0) as LimiterEvents;

  private readonly clock: (() => number) | undefined;
  /** The only store, or the stand-in for a shared one during an outage. */
  private readonly memory: MemoryStore;
  private readonly shared: { readonly breaker: Breaker; readonly cache: RefusalCache } | undefined;

  /** Starts timers, so it must be called outside any request. */
  constructor({ store, clock, maxKeys, storeTimeoutMs }: LimiterOptions) {
    this.clock = clock;
    this.memory = new MemoryStore(maxKeys, clock);
    if (store) {
      const warn = (message: string): void => void this.events.emit('warning', message);
      const breaker = new Breaker(store, { clock, timeoutMs: storeTimeoutMs, warn }, this.events);
      this.shared = { breaker, cache: new RefusalCache(breaker) };
    }
  }

  get isShared(): boolean {
    return this.shared !== undefined;
  }

  get isStoreUp(): boolean {
    return this.shared?.breaker.isUp ?? true;
  }

  get budgetsInMemory(): number {
    return this.memory.size;
  }

  /** This process's time, by the app's clock if it has one. */
  now(): number {
    return this.clock ? this.clock() : Date.now();
  }

  async open(): Promise<void> {
    await this.shared?.breaker.open();
  }

  /** Waits for the store to answer the commands in flight. */
  async drain(): Promise<void> {
    await this.shared?.breaker.drain();
  }

  async close(): Promise<void> {
    this.memory.close();
    await this.shared?.breaker.close();
  }

  consume(charges: readonly LimitCharge[], route?: string): Decision | Promise<Decision> {
    const decision = this.decide('consume', distinct(charges));
    return decision instanceof Decision
      ? this.announce(decision, route)
      : decision.then((decided) => this.announce(decided, route));
  }

  peek(charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    return this.decide('peek', distinct(charges));
  }

  /** Never rejects: a refund that the store misses costs the client a little, and nobody else anything. */
  async refund(decision: Decision, isChosen: (charge: LimitCharge) => boolean = () => true): Promise<void> {
    const refunds = decision.takeRefunds(isChosen);
    if (refunds.length === 0) return;
    const command = this.command('refund', refunds);
    if (!this.shared || decision.degraded) this.memory.execute(command);
    else await Promise.allSettled([this.shared.cache.execute(command)]);
  }

  reset(charges: readonly LimitCharge[]): Promise<void> {
    return this.adjust('reset', charges);
  }

  block(charges: readonly LimitCharge[], blockMs: number): Promise<void> {
    return this.adjust(
      'block',
      charges.map((charge) => ({ ...charge, blockMs })),
    );
  }

  /** Memory follows too, so that an outage neither revives a count nor lifts a block. */
  private async adjust(kind: 'reset' | 'block', charges: readonly LimitCharge[]): Promise<void> {
    const commands = distinct(charges).map((charge) => this.command(kind, [charge]));
    for (const command of commands) this.memory.execute(command);
    await Promise.all(commands.map((command) => this.shared?.cache.execute(command)));
  }

  private command(kind: CommandKind, charges: readonly LimitCharge[]): StoreCommand {
    return { kind, charges, nowMs: this.clock?.(), abandoned: false };
  }

  private decide(kind: 'consume' | 'peek', charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const command = this.command(kind, charges);
    if (!this.shared) return new Decision(charges, this.memory.execute(command), 'store');
    const result = this.shared.cache.execute(command);
    if ('outcomes' in result) return new Decision(charges, result, 'store');
    return result.then(
      (answer) => new Decision(charges, answer, 'store'),
      (error: unknown) => {
        if (error instanceof UnreadableBudgetError) this.warnOfUnreadable(charges, error);
        return this.decideWithoutStore(kind, charges);
      },
    );
  }

  /** Each limit answers by its own `onStoreError`, and the request is still all or nothing. */
  private decideWithoutStore(kind: 'consume' | 'peek', charges: readonly LimitCharge[]): Decision {
    const denies = ({ policy }: LimitCharge): boolean => policy.onStoreError === 'deny' && !policy.shadow;
    const denied = charges.some(denies);
    const local = denied ? [] : charges.filter(({ policy }) => policy.onStoreError === 'local');
    const { nowMs, outcomes } = this.memory.execute(this.command(kind, local));
    const outcomeOf = (charge: LimitCharge): Outcome =>
      denies(charge)
        ? { fits: false, remaining: 0, risesAtMs: 0, retryAtMs: nowMs + OUTAGE_RETRY_MS, lapsesAtMs: 0 }
        : (outcomes[local.indexOf(charge)] ?? uncounted(charge));
    return new Decision(charges, { nowMs, outcomes: charges.map(outcomeOf) }, denied ? 'none' : 'fallback');
  }

  private warnOfUnreadable(charges: readonly LimitCharge[], error: Error): void {
    const budgets = charges.map(
      ({ policy, client }) => `${JSON.stringify(policy.name)} of ${labelOf(client)}`,
    );
    const advice = 'onStoreError decides for it until it expires or is reset.';
    this.events.emit(
      'warning',
      `Cannot read the budget ${budgets.join(' or ')}: ${error.message}. ${advice}`,
    );
  }

  private announce(decision: Decision, route: string | undefined): Decision {
    if (!decision.allowed) this.events.emit('refused', decision, route);
    else if (decision.limits.every(isAllowed)) this.events.emit('allowed', decision, route);
    else this.events.emit('shadowRefused', decision, route);
    return decision;
  }
}

function isAllowed({ allowed }: { allowed: boolean }): boolean {
  return allowed;
}
