import type { ByPolicy, RateLimitPolicyName } from '../core/app-types.js';
import type { RateLimitDecision } from '../core/decision.js';
import { RateLimitConfigError } from '../core/errors.js';
import {
  parseOption,
  parseOptions,
  type Parsers,
  seconds as secondsFrom,
  text,
  toMs,
} from '../core/options.js';
import type { Limit } from '../core/policy.js';
import { createCharge, distinct, type LimitCharge, takesPlace } from './charge.js';
import { Decision, uncounted } from './decision.js';
import type { Adjustment } from './events.js';
import type { Limiter } from './limiter.js';
import { type ManualChecksHost, ManualClients } from './manual-clients.js';
import type {
  Limits,
  RateLimitCheckOptions,
  RateLimitClient,
  RateLimitId,
  RateLimitStatus,
} from './options.js';
import {
  parseOverrideOptions,
  type RateLimitOverride,
  type RateLimitOverrideOptions,
} from './overrides/override.js';
import { type OverrideTarget, targetOf } from './overrides/overrides.js';
import { ManualLimits } from './policies/manual-limits.js';
import { COST, MAX_WAIT_MS } from './policies/policy-parsers.js';
import { admissionsOf } from './request-admissions.js';
import { type Bill, billOfAdmission, billOfDecision, linesToSettle } from './settlement.js';

const CHECK_PARSERS: Parsers<RateLimitCheckOptions> = {
  cost: COST,
  maxWaitMs: MAX_WAIT_MS,
  signal: (value, reject) =>
    value instanceof AbortSignal ? value : reject("Use an AbortController's signal."),
};

/** Checks made by the app's own code, on the same budgets as the guard. `limits` defaults to the option `limits`. */
export abstract class ManualChecks<Context = never> {
  private readonly limits: ManualLimits;
  private readonly clients: ManualClients;
  private readonly place: string;

  /** @internal */
  protected constructor(
    /** @internal */
    protected readonly limiter: Limiter,
    host: ManualChecksHost,
  ) {
    this.place = host.place;
    this.clients = new ManualClients(limiter.addresses, host);
    this.limits = new ManualLimits(limiter.policies, limiter.defaultLimits, host.place);
  }

  /** Spends from the client's budgets if all of them have room. A refusal is a value, and spends nothing. */
  consume(
    client: RateLimitClient | RateLimitId,
    limits?: Limits<Context>,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    return this.check('consume', client, limits, options);
  }

  /** Tells whether a `consume` would be admitted now, and spends nothing. */
  peek(
    client: RateLimitClient | RateLimitId,
    limits?: Limits<Context>,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    return this.check('peek', client, limits, options);
  }

  /** Gives back what a decision spent: once, and never into a later window. */
  async refund(decision: RateLimitDecision): Promise<void> {
    await this.limiter.ledger.refund(original(decision, 'refund'));
  }

  /** Gives back the places that a decision took under `concurrency` limits. Its other charges stand. */
  async release(decision: RateLimitDecision): Promise<void> {
    await this.limiter.ledger.refund(original(decision, 'release'), takesPlace);
  }

  /** Replaces the estimate with the true cost, once for each limit. `{ req }` stands for what the guard charged. */
  async settle(
    charged: RateLimitDecision | { readonly req: object },
    cost: number | bigint | Readonly<ByPolicy<number | bigint>>,
  ): Promise<void> {
    const bills = this.billsOf(charged);
    const lines = bills.length > 0 ? linesToSettle(bills, cost, this.place) : [];
    if (lines.some(([line, trueCost]) => trueCost > line.cost))
      this.limiter.offer.require('spend', `settle() with a cost above the estimate, in ${this.place}`);
    await Promise.all(lines.map(([line, trueCost]) => this.limiter.ledger.settle(line, trueCost)));
  }

  /** Restores the client's full budget and lifts any block. Rejects when the store is down. */
  async reset(client: RateLimitClient | RateLimitId, limits?: Limits<Context>): Promise<void> {
    await this.adjust('reset', client, limits, 0);
  }

  /** Refuses the client for `seconds`, or until a longer block ends. Rejects when the store is down. */
  async block(
    client: RateLimitClient | RateLimitId,
    seconds: number | bigint,
    limits?: Limits<Context>,
  ): Promise<void> {
    const blockMs = toMs(parseOption(secondsFrom(0.001), 'seconds', seconds, this.place));
    await this.adjust('block', client, limits, blockMs);
  }

  /** Lifts any block, and keeps what was spent. Rejects when the store is down. */
  async unblock(client: RateLimitClient | RateLimitId, limits?: Limits<Context>): Promise<void> {
    this.limiter.offer.require('unblock', `unblock() in ${this.place}`);
    await this.adjust('unblock', client, limits, 0);
  }

  /** Replaces a policy's maximum on every node, for one client or, with `null`, for all. Rejects when the store is down. */
  async override(
    client: RateLimitClient | RateLimitId | null,
    policy: RateLimitPolicyName,
    options: RateLimitOverrideOptions<number | bigint>,
  ): Promise<void> {
    const { place } = this;
    const limit = this.policyNamed(policy);
    const terms = parseOverrideOptions(options, place);
    await this.limiter.overrides.set(limit, await this.targetOf(client, limit), terms, place);
  }

  /** Ends an override. `client` may also be as `overrides()` lists it. Rejects when the store is down. */
  async clearOverride(
    client: RateLimitClient | RateLimitId | null,
    policy: RateLimitPolicyName,
  ): Promise<void> {
    const { overrides } = this.limiter;
    // One that is listed can be cleared even if its policy is no longer in the code.
    const target = overrides.targetListedAs(policy, client);
    await overrides.clear(
      policy,
      target === undefined ? await this.targetOf(client, this.policyNamed(policy)) : target,
      this.place,
    );
  }

  /** The overrides in force. In an outage, those that this process last read. */
  async overrides(): Promise<RateLimitOverride[]> {
    const all = await this.limiter.overrides.list();
    return all.map(({ policy, client, maxRequests, expiresAtMs, reason }) => ({
      policy,
      client,
      maxRequests,
      expiresAtMs,
      reason,
    }));
  }

  /** How the limiter stands at this moment. It asks nobody. */
  status(): RateLimitStatus {
    return { storeUp: !this.limiter.ledger.outage };
  }

  /** Resolves once the refunds, releases and settlements begun so far have been answered. */
  flush(): Promise<void> {
    return this.limiter.ledger.flush();
  }

  /** An `async` function would wrap the store's promise in another, which costs a check two more microtasks. */
  private check(
    kind: 'consume' | 'peek',
    client: RateLimitClient | RateLimitId,
    input: unknown,
    given: RateLimitCheckOptions<number | bigint> | undefined,
  ): Promise<Decision> {
    try {
      return Promise.resolve(this.begin(kind, client, input, given));
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  private begin(
    kind: 'consume' | 'peek',
    client: RateLimitClient | RateLimitId,
    input: unknown,
    given: RateLimitCheckOptions<number | bigint> | undefined,
  ): Decision | Promise<Decision> {
    const limits = this.limits.resolve(input);
    const options = given === undefined ? undefined : parseOptions(CHECK_PARSERS, given, this.place);
    options?.signal?.throwIfAborted();
    const caller = this.limiter.settings.enabled ? this.clients.limitedCallerOf(client) : undefined;
    if (!caller) return this.unlimited(limits);

    const charges = this.limiter.charges.forCheck(limits, caller, undefined, options?.cost);
    return Array.isArray(charges)
      ? this.decide(kind, limits, caller.address, options, charges)
      : charges.then(this.decide.bind(this, kind, limits, caller.address, options));
  }

  private decide(
    kind: 'consume' | 'peek',
    limits: readonly Limit[],
    address: string | undefined,
    options: RateLimitCheckOptions | undefined,
    charges: readonly LimitCharge[],
  ): Decision | Promise<Decision> {
    const { waitingRoom } = this.limiter;
    if (charges.length === 0) return this.unlimited(limits);
    if (kind === 'peek') return waitingRoom.peek(distinct(charges));
    const decision = waitingRoom.consume(distinct(charges), options);
    return decision instanceof Decision
      ? this.announce(address, decision)
      : decision.then(this.announce.bind(this, address));
  }

  private announce(address: string | undefined, decision: Decision): Decision {
    this.limiter.announce(decision, undefined, address);
    this.limiter.reportThresholds(decision);
    return decision;
  }

  /** Nothing limits this client, so every budget is reported as full. */
  private unlimited(limits: readonly Limit[]): Decision {
    const free = limits.map((limit) =>
      createCharge(limit, '', typeof limit.maxRequests === 'number' ? limit.maxRequests : Infinity, 0),
    );
    return new Decision(free, { nowMs: this.limiter.now(), outcomes: free.map(uncounted) }, 'store', true);
  }

  private async adjust(
    kind: Adjustment,
    client: RateLimitClient | RateLimitId,
    input: unknown,
    blockMs: number,
  ): Promise<void> {
    const limits = this.limits.resolveOnAllRoutes(input);
    const charges = await this.limiter.charges.forAdjustment(limits, this.clients.callerOf(client));
    await this.limiter.ledger.adjust(
      kind,
      charges.map((charge) => ({ ...charge, blockMs })),
    );
  }

  /** Empty for a request that the guard let through unchecked, which has nothing to settle. */
  private billsOf(charged: RateLimitDecision | { readonly req: object }): Bill[] {
    const { req } = Object(charged) as { req?: object };
    if (!req) return [billOfDecision(original(charged, 'settle'))];
    const bills = admissionsOf(req)
      .map(billOfAdmission)
      .filter(({ policies }) => policies.length > 0);
    if (bills.length > 0 || !this.limiter.settings.enabled || !this.clients.limitedCallerOf({ req }))
      return bills;
    throw new RateLimitConfigError(
      'settle({ req }) was given a request that the guard has not checked. Put @RateLimit() on its route, or pass a decision.',
    );
  }

  private policyNamed(name: unknown): Limit {
    return this.limiter.policies.find(parseOption(text, 'policy', name, this.place), this.place);
  }

  private async targetOf(
    client: RateLimitClient | RateLimitId | null,
    limit: Limit,
  ): Promise<OverrideTarget | null> {
    if (client === null) return null;
    const owner = await this.limiter.charges.ownerOf(limit, this.clients.callerOf(client));
    return targetOf({ ...owner, policy: limit });
  }
}

function original(decision: unknown, method: string): Decision {
  if (decision instanceof Decision) return decision;
  throw new RateLimitConfigError(
    `${method}() takes the very object that consume() or enforce() returned, not a copy.`,
  );
}
