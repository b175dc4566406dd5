import { CommandSkippedError, describeError, UnreadableBudgetError } from '../../core/errors.js';
import type { Outcome, RateLimitStore, StoreResult } from '../../core/store.js';
import type { LimitCharge } from '../charge.js';
import { labelOf } from '../clients/client.js';
import { Decision, uncounted } from '../decision.js';
import type { LimiterEvents } from '../events.js';
import { Backlog, type Fate } from './backlog.js';
import { Breaker } from './breaker.js';
import { commandOf, isOffCalendar, type LimitCommand } from './command.js';
import { StoreTimeoutError } from './deadlines.js';
import { LastKnown } from './last-known.js';
import { RefusalCache } from './refusal-cache.js';

/** The wait quoted when the store is down and a policy says `'deny'`. */
const OUTAGE_RETRY_MS = 1000;

export interface SharedStoreOptions {
  readonly clock: (() => number) | undefined;
  readonly maxKeys: number;
  readonly storeTimeoutMs: number;
}

/** A shared store, and what this process does when that cannot answer. Only `execute` ever rejects. */
export class SharedStore {
  readonly breaker: Breaker;
  readonly lastKnown: LastKnown;
  readonly backlog: Backlog;
  private readonly cache: RefusalCache;

  constructor(
    store: RateLimitStore,
    private readonly options: SharedStoreOptions,
    private readonly events: LimiterEvents,
  ) {
    const { clock, maxKeys, storeTimeoutMs: timeoutMs } = options;
    const warn = (message: string): void => void events.emit('warning', message);
    const error = (message: string): void => void events.emit('fault', message);
    const canSpend = store.features?.includes('spend') ?? false;
    const breaker = (this.breaker = new Breaker(store, { clock, timeoutMs, warn, error }, events));
    this.lastKnown = new LastKnown(maxKeys, clock, warn);
    this.backlog = new Backlog(breaker, this.lastKnown, events, { maxKeys, clock, canSpend });
    this.cache = new RefusalCache({
      get nowMs() {
        return breaker.deadlines.nowMs;
      },
      execute: (command, sinceMs) => this.ask(command as LimitCommand, sinceMs),
    });
  }

  /** For a `consume` or `peek`. */
  decide(command: LimitCommand): Decision | Promise<Decision> {
    const result = this.cache.execute(command);
    if ('outcomes' in result) return new Decision(command.charges, result, 'cache');
    return result.then(
      (answer) => new Decision(command.charges, answer, 'store', command.kind === 'peek'),
      (error: unknown) => {
        this.report(error, command);
        return this.decideAlone(command);
      },
    );
  }

  async execute(command: LimitCommand): Promise<StoreResult> {
    return this.cache.execute(command);
  }

  /** What the store misses is kept for it, whatever `onStoreError` says: the work has been done. */
  async spend(command: LimitCommand): Promise<Decision> {
    try {
      return new Decision(command.charges, await this.execute(command), 'store');
    } catch {
      const result = this.lastKnown.execute('spend', command.charges);
      this.keep(command, result.outcomes);
      return new Decision(command.charges, result, 'fallback');
    }
  }

  async refund(refunds: readonly LimitCharge[]): Promise<void> {
    this.lastKnown.execute('refund', refunds);
    const unsent = this.backlog.isEmpty ? refunds : refunds.flatMap((refund) => this.backlog.cancel(refund));
    if (unsent.length === 0) return this.cache.forgetAll(refunds);
    const command = commandOf('refund', unsent, this.options.clock);
    await this.execute(command).catch(() => {
      for (const refund of unsent) this.backlog.addRefund(refund, this.breaker.fateOf(command));
    });
  }

  /** Whether the place is still held. Only the store can say that it is not. */
  async renew(command: LimitCommand): Promise<boolean> {
    this.lastKnown.execute('renew', command.charges);
    return this.ask(command).then(
      ({ outcomes }) => outcomes[0].fits,
      () => true,
    );
  }

  /** The store is not told later: by then a reset could wipe out what others have spent since. */
  resetAlone(charges: readonly LimitCharge[]): void {
    this.lastKnown.execute('reset', charges);
    for (const charge of charges) this.backlog.forget(charge);
  }

  private async ask(command: LimitCommand, sinceMs?: number): Promise<StoreResult> {
    const { breaker, backlog, lastKnown } = this;
    const startMs = sinceMs ?? breaker.deadlines.nowMs;
    breaker.assertSending();
    const flight = lastKnown.flights.begin(command);
    let result: StoreResult;
    try {
      // A reset is the way to heal an unreadable budget, which no debt could be added to.
      const payment =
        backlog.isEmpty || command.kind === 'reset' ? undefined : backlog.payFor(command.charges);
      if (payment) await this.waitFor(payment, (sinceMs = startMs));
      result = await breaker.execute(command, sinceMs);
      while (isOffCalendar(command, result)) result = await breaker.execute(command, startMs);
    } finally {
      lastKnown.flights.end(flight, command);
    }

    if (command.kind === 'consume' && lastKnown.hasOvertaken(command, result, flight)) {
      this.undo(command.charges, result.outcomes);
      throw new CommandSkippedError('overload', 'checks that were decided without the store took its place');
    }
    if (command.kind === 'reset') for (const charge of command.charges) backlog.forget(charge);
    lastKnown.learn(command, result, flight);
    return result;
  }

  /** The wait is part of the command's own, and so is a failure. */
  private async waitFor(payment: Promise<unknown>, sinceMs: number): Promise<void> {
    await this.breaker.deadlines.limit(payment, undefined, sinceMs).catch((error: unknown) => {
      throw this.breaker.judge(error, false);
    });
  }

  /** Takes back from the store what no caller was given. */
  private undo(charges: readonly LimitCharge[], outcomes: readonly Outcome[]): void {
    charges.forEach((charge, index) => {
      const { lapsesAtMs } = outcomes[index];
      if (lapsesAtMs > 0) this.backlog.addRefund({ ...charge, lapsesAtMs }, undefined);
    });
  }

  /** Each limit answers by its own `onStoreError`, and the request is still all or nothing. */
  private decideAlone(command: LimitCommand): Decision {
    const { kind, charges } = command;
    const denies = ({ policy }: LimitCharge): boolean => policy.onStoreError === 'deny' && !policy.shadow;
    const isDenied = charges.some(denies);
    const local = isDenied ? [] : charges.filter(({ policy }) => policy.onStoreError === 'local');
    const blocksBefore = local.map((charge) => charge.blockMs && this.lastKnown.blockedUntilMs(charge));
    const { nowMs, outcomes: localOutcomes } = this.lastKnown.execute(kind, local);
    local.forEach((charge, index) => {
      const untilMs = charge.blockMs && this.lastKnown.blockedUntilMs(charge);
      if (untilMs > blocksBefore[index]) this.backlog.addBlock(charge, untilMs);
    });

    const outcomes = charges.map((charge) =>
      denies(charge)
        ? { ...uncounted(charge), fits: false, remaining: 0, retryAtMs: nowMs + OUTAGE_RETRY_MS }
        : (localOutcomes[local.indexOf(charge)] ?? uncounted(charge)),
    );
    if (kind === 'consume') this.keep(command, outcomes);
    return new Decision(charges, { nowMs, outcomes }, isDenied ? 'none' : 'fallback', kind === 'peek');
  }

  /** Notes what was spent here. If the store turns out to have spent something else, that is taken back. */
  private keep(command: LimitCommand, outcomes: readonly Outcome[]): void {
    const fate: Fate = this.breaker.fateOf(command);
    command.charges.forEach((charge, index) => {
      const { lapsesAtMs } = outcomes[index];
      if (lapsesAtMs > 0) this.backlog.addSpending({ ...charge, lapsesAtMs }, fate, index);
      // Under 'local', a cost that the store shows may already have been taken for another that was in doubt.
      else if (charge.policy.onStoreError !== 'local' || charge.leaseId)
        fate?.then((late) => this.undo([charge], [late.outcomes[index]])).catch(() => undefined);
    });
  }

  /** An outage has its own report, and this is for the trouble that is none. */
  private report(error: unknown, { charges }: LimitCommand): void {
    const reason = error instanceof CommandSkippedError ? error.reason : undefined;
    const warn = (trouble: string, until: string): void =>
      void this.events.emit(
        'warning',
        `${trouble}: ${describeError(error)}. onStoreError decides for it until it ${until}.`,
      );
    const policyOf = ({ policy }: LimitCharge): string => JSON.stringify(policy.name);

    if (error instanceof UnreadableBudgetError) {
      const budgets = charges.map((charge) => `${policyOf(charge)} of ${labelOf(charge.client)}`);
      warn(`Cannot read the budget ${budgets.join(' or ')}`, 'expires or is reset');
    } else if (reason === 'locked') {
      // With no client in it, the log takes all such lines for one.
      warn(`Cannot reach a budget under ${charges.map(policyOf).join(' or ')}`, 'can be reached');
    } else if ((reason === 'overload' || error instanceof StoreTimeoutError) && !this.breaker.outage) {
      this.events.emit('shed');
    }
  }
}
