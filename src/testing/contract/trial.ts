import { deepStrictEqual } from 'node:assert';
import { randomUUID } from 'node:crypto';
import type { RateLimitDecision } from '../../core/decision.js';
import { createLimit, DEFAULT_POLICY, type PolicyFields } from '../../core/policy.js';
import type { CommandKind, Outcome, RateLimitStore, StoreFeature, StoreResult } from '../../core/store.js';
import type { RateLimitStrategy } from '../../core/strategy.js';
import { createCharge, type LimitCharge } from '../../limiter/charges/charge.js';
import { Decision } from '../../limiter/charges/decision.js';
import { ManualClock } from '../manual-clock.js';

const TIMEOUT_MS = 30_000;

/**
 * Gives one contract test a manual clock and helpers that send commands directly to the store, with no limiter
 * between.
 */
export class Trial {
  readonly clock = new ManualClock();
  /**
   * The clock's time when the test starts. It is a UTC midnight, so every window that divides a day starts
   * then.
   */
  readonly startMs = this.clock.now();
  private readonly id = randomUUID();
  private limits = 0;

  private constructor(readonly store: RateLimitStore) {}

  static async run(
    store: RateLimitStore,
    body: (trial: Trial) => Promise<void>,
    hasClock: boolean,
  ): Promise<void> {
    const trial = new Trial(store);
    const warnings: string[] = [];
    try {
      await store.open?.({
        clock: hasClock ? trial.clock.now : undefined,
        timeoutMs: TIMEOUT_MS,
        warn: (text) => warnings.push(text),
      });
      await body(trial);
    } finally {
      await store.close?.();
    }
    deepStrictEqual(warnings, []);
  }

  /**
   * Returns a charge of one unit on a new budget. Copy it with a spread to change the cost, the client or the
   * maximum.
   */
  budget(
    strategy: RateLimitStrategy,
    maximum: number,
    windowSeconds = 60,
    fields?: Partial<PolicyFields>,
  ): LimitCharge {
    const policy = { ...DEFAULT_POLICY, strategy, windowSeconds, ...fields };
    return createCharge(
      createLimit(`${this.id}:${this.limits++}`, policy, 'named', 'a trial'),
      'a',
      maximum,
      1,
    );
  }

  /** Returns a charge of one place on a new concurrency budget. Copy it with a spread to add the `leaseId`. */
  places(maximum: number, leaseSeconds: number): LimitCharge {
    return { ...this.budget('fixedWindow', maximum, leaseSeconds), strategy: 'concurrency' };
  }

  offers(...features: StoreFeature[]): boolean {
    return features.every((feature) => this.store.features?.includes(feature));
  }

  /** Sets the clock to `ms` after the start. */
  at(ms: number): this {
    this.clock.set(this.startMs + ms);
    return this;
  }

  execute(kind: CommandKind, ...charges: LimitCharge[]): Promise<StoreResult> {
    return this.store.execute({ kind, charges, nowMs: this.clock.now(), abandoned: false });
  }

  /**
   * Sends one charge, and asserts that its outcome has the fields in `expected`. Times in `expected` are ms
   * after `startMs`, except that 0 means "no time". `used` is checked only if the store has the feature
   * `usage`.
   */
  async expect(kind: CommandKind, charge: LimitCharge, expected: Partial<Outcome>): Promise<Outcome> {
    const [outcome] = (await this.execute(kind, charge)).outcomes;
    const relative = { ...outcome, used: this.offers('usage') ? outcome.used : expected.used };
    for (const time of ['risesAtMs', 'retryAtMs', 'lapsesAtMs'] as const)
      relative[time] &&= outcome[time] - this.startMs;
    assertFields<Outcome>(relative, expected);
    return outcome;
  }

  async consume(...charges: LimitCharge[]): Promise<Decision> {
    return new Decision(charges, await this.execute('consume', ...charges), 'store');
  }

  async peek(...charges: LimitCharge[]): Promise<Decision> {
    return new Decision(charges, await this.execute('peek', ...charges), 'store');
  }

  /** Sends the same request `count` times, without waiting for any answer. */
  consumeAtOnce(count: number, ...charges: LimitCharge[]): Promise<Decision[]> {
    return Promise.all(Array.from({ length: count }, () => this.consume(...charges)));
  }

  async refund(decision: Decision): Promise<void> {
    await this.execute('refund', ...decision.receipt!.lines.flatMap((line) => line.takeAll()));
  }
}

/** Contract tests by name. Each name says what the store must do. */
export type Cases = Record<string, (trial: Trial) => Promise<void>>;

/** Asserts that `actual` equals `expected` in every field that `expected` has, and ignores the other fields. */
export function assertFields<T extends object>(actual: T, expected: Partial<T>): void {
  const fields = Object.keys(expected) as (keyof T)[];
  deepStrictEqual(Object.fromEntries(fields.map((field) => [field, actual[field]])), expected);
}

export function countAdmitted(decisions: readonly RateLimitDecision[]): number {
  return decisions.filter(({ allowed }) => allowed).length;
}
