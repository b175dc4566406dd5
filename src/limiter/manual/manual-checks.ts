import type { ByPolicy, RateLimitPolicyName } from '../../core/app-types.js';
import type { RateLimitDecision } from '../../core/decision.js';
import { RateLimitConfigError } from '../../core/errors.js';
import { parseOption, seconds as secondsFrom, text, toMs } from '../../core/options.js';
import type { Limit } from '../../core/policy.js';
import { takesPlace } from '../../core/strategy.js';
import { Decision } from '../charges/decision.js';
import type { Adjustment } from '../reporting/events.js';
import type { Limiter } from '../limiter.js';
import { limitsAskedFor, ManualChecker } from './manual-checker.js';
import { type ManualChecksHost, ManualClients } from './manual-clients.js';
import type {
  Limits,
  RateLimitCheckOptions,
  RateLimitClient,
  RateLimitId,
  RateLimitStatus,
} from '../options.js';
import {
  parseOverrideOptions,
  type RateLimitOverride,
  type RateLimitOverrideOptions,
} from '../overrides/override.js';
import { type OverrideTarget, targetOf } from '../overrides/overrides.js';
import { ManualLimits } from '../policies/manual-limits.js';
import { decisionsOf, refundableDecisionsOf } from '../requests/request-admissions.js';
import { type Bill, billOfDecision, billOfRequest, linesToSettle } from './settlement.js';

/**
 * The methods with which the app's own code checks and changes budgets, the same ones that the guard uses.
 * Where a `limits` argument is left out, the `limits` option applies.
 */
export abstract class ManualChecks<Context = never> {
  private readonly limits: ManualLimits;
  private readonly clients: ManualClients;
  private readonly location: string;
  private readonly hasGuard: boolean;
  private readonly checker: ManualChecker;

  /** @internal */
  protected constructor(
    /** @internal */
    protected readonly limiter: Limiter,
    host: ManualChecksHost,
  ) {
    this.location = host.location;
    this.hasGuard = host.hasGuard ?? false;
    this.clients = new ManualClients(limiter.addresses, host);
    this.limits = new ManualLimits(limiter.policies, limiter.defaultLimits, host.location);
    this.checker = new ManualChecker(limiter, this.limits, this.clients, host);
  }

  /**
   * Spends from the client's budgets if all of them have room. A refusal resolves with `allowed: false`, and
   * spends nothing.
   */
  consume(
    client: RateLimitClient | RateLimitId,
    limits?: Limits<Context>,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    return this.checker.check('consume', client, limits, options);
  }

  /** Tells whether a `consume` would be admitted now, and spends nothing. */
  peek(
    client: RateLimitClient | RateLimitId,
    limits?: Limits<Context>,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    return this.checker.check('peek', client, limits, options);
  }

  /**
   * Returns one decision with every limit that has charged this request so far, as each was when it was
   * checked. It does not ask the store. Returns undefined if no limit has.
   */
  decisionOf(req: object): RateLimitDecision | undefined {
    const decisions = decisionsOf(req);
    return decisions.length > 0 ? Decision.combine(decisions, refundableDecisionsOf(req)) : undefined;
  }

  /** Gives back what a decision spent. It does nothing if that was already refunded, or its window has ended. */
  async refund(decision: RateLimitDecision): Promise<void> {
    await this.limiter.ledger.refund(requireDecision(decision, 'refund'));
  }

  /**
   * Gives back the places that a decision took under `concurrency` limits. What it spent under other limits
   * stays spent.
   */
  async release(decision: RateLimitDecision): Promise<void> {
    await this.limiter.ledger.refund(requireDecision(decision, 'release'), takesPlace);
  }

  /**
   * Replaces the cost that a check charged as an estimate with the true cost. Each limit can be settled once.
   * Pass the decision, or `{ req }` to settle the limits that have charged that request.
   */
  async settle(
    charged: RateLimitDecision | { readonly req: object },
    cost: number | bigint | Readonly<ByPolicy<number | bigint>>,
  ): Promise<void> {
    const lines = linesToSettle(this.billOf(charged), cost, this.limiter.policies, this.location);
    if (lines.some(([line, trueCost]) => trueCost > line.cost))
      this.limiter.offer.require('spend', `settle() with a cost above the estimate, in ${this.location}`);
    await Promise.all(lines.map(([line, trueCost]) => this.limiter.ledger.settle(line, trueCost)));
    await this.limiter.thresholds.checksInProgress(lines.map(([{ charge }]) => charge));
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
    const blockMs = toMs(parseOption(secondsFrom(0.001), 'seconds', seconds, this.location));
    await this.adjust('block', client, limits, blockMs);
  }

  /** Lifts any block, and keeps what was spent. Rejects when the store is down. */
  async unblock(client: RateLimitClient | RateLimitId, limits?: Limits<Context>): Promise<void> {
    this.limiter.offer.require('unblock', `unblock() in ${this.location}`);
    await this.adjust('unblock', client, limits, 0);
  }

  /** Replaces a policy's maximum on every node, for one client or, with `null`, for all. Rejects when the store is down. */
  async override(
    client: RateLimitClient | RateLimitId | null,
    policy: RateLimitPolicyName,
    options: RateLimitOverrideOptions<number | bigint>,
  ): Promise<void> {
    const { location } = this;
    const limit = this.policyNamed(policy);
    const terms = parseOverrideOptions(options, location);
    await this.limiter.overrides.set(limit, await this.targetOf(client, limit), terms, location);
  }

  /**
   * Ends an override. `client` may also be the `client` text that `overrides()` lists. Rejects when the store
   * is down.
   */
  async clearOverride(
    client: RateLimitClient | RateLimitId | null,
    policy: RateLimitPolicyName,
  ): Promise<void> {
    const { overrides } = this.limiter;
    // Look among the existing overrides first, so that one can be cleared after its policy was removed from the
    // code.
    const target = overrides.targetListedAs(policy, client);
    await overrides.clear(
      policy,
      target === undefined ? await this.targetOf(client, this.policyNamed(policy)) : target,
      this.location,
    );
  }

  /** Lists the overrides in force. During an outage, it lists those that this process last read. */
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

  /** Tells whether the shared store is up, as far as this process knows. It does not contact the store. */
  status(): RateLimitStatus {
    return { storeUp: !this.limiter.ledger.outage };
  }

  /**
   * Sends everything pending to the store, such as refunds and the usage from an outage. It resolves when that
   * is written, or the store proves to be down.
   */
  async flush(): Promise<void> {
    await this.limiter.ledger.flush();
    await this.limiter.thresholds.checksInProgress();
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
    await this.limiter.thresholds.checksInProgress(charges);
  }

  private billOf(charged: RateLimitDecision | { readonly req: object }): Bill {
    const { req } = Object(charged) as { req?: object };
    if (!req) {
      const decision = requireDecision(charged, 'settle');
      return billOfDecision(decision, limitsAskedFor.get(decision));
    }
    const bill = billOfRequest(req);
    const { enabled } = this.limiter.settings;
    // A `req` that is no object, such as a message's text, keeps no record of its checks, so it may have been charged.
    const wasSkipped = this.hasGuard && typeof req === 'object';
    if (bill.names.length > 0 || wasSkipped || !enabled || !this.clients.limitedCallerOf({ req }))
      return bill;
    throw new RateLimitConfigError(
      'settle({ req }) was given a request that the guard has not checked, and nor has consume({ req }). Pass a decision.',
    );
  }

  private policyNamed(name: unknown): Limit {
    return this.limiter.policies.find(parseOption(text, 'policy', name, this.location), this.location);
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

function requireDecision(decision: unknown, method: string): Decision {
  if (decision instanceof Decision) return decision;
  throw new RateLimitConfigError(
    `${method}() takes the very object that consume() or enforce() returned, not a copy.`,
  );
}
