import { Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { RateLimitDecision } from '../core/decision.js';
import { RateLimitConfigError } from '../core/errors.js';
import { parseOption, parseOptions, seconds as secondsFrom, toMs } from '../core/options.js';
import { COST, type Limit } from '../core/policy.js';
import { createCharge, type LimitCharge } from '../limiter/charge.js';
import { Decision, uncounted } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { observeEvents, type RateLimitEvent } from './events.js';
import { HeaderWriter } from './headers.js';
import { ManualCharges, type RateLimitClient } from './manual-charges.js';
import { ManualLimits, SERVICE_PLACE } from './manual-limits.js';
import type { RateLimits } from './options.js';
import { refusalOf } from './refusal.js';
import { SETTINGS, type Settings } from './settings.js';
import { attachHeaders } from './thrown-headers.js';

/** The options of a manual check. */
export interface RateLimitCheckOptions {
  /** Whole units, in place of each limit's own cost. */
  readonly cost?: number;
}

/** Manual checks, on the same budgets as the guard. `limits` defaults to the module's `limits`. */
@Injectable()
export class RateLimitService {
  /** Decisions to spend, and the start and end of each outage. It costs nothing without a subscriber. */
  readonly events: Observable<RateLimitEvent>;

  /** @internal */
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(ManualLimits) private readonly limits: ManualLimits,
    @Inject(ManualCharges) private readonly charges: ManualCharges,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
  ) {
    this.events = observeEvents(limiter.events);
  }

  /** Spends from the client's budgets if all of them have room. A refusal is a value, and spends nothing. */
  async consume(
    client: RateLimitClient,
    limits?: RateLimits,
    options?: RateLimitCheckOptions,
  ): Promise<RateLimitDecision> {
    return this.check('consume', client, limits, options);
  }

  /** Like `consume`, but a refusal throws, and its HTTP response has the headers that the guard's would. */
  async enforce(
    client: RateLimitClient,
    limits?: RateLimits,
    options?: RateLimitCheckOptions,
  ): Promise<RateLimitDecision> {
    const decision = await this.check('consume', client, limits, options);
    if (decision.allowed) return decision;
    const error = await refusalOf(this.settings, decision);
    throw attachHeaders(error, (response) => this.headers.write(response, decision));
  }

  /** Tells whether a `consume` would be admitted, and spends nothing. */
  async peek(
    client: RateLimitClient,
    limits?: RateLimits,
    options?: RateLimitCheckOptions,
  ): Promise<RateLimitDecision> {
    return this.check('peek', client, limits, options);
  }

  /** Gives back what a decision spent: once, and never into a later window. */
  async refund(decision: RateLimitDecision): Promise<void> {
    if (decision instanceof Decision) return this.limiter.refund(decision);
    throw new RateLimitConfigError(
      'refund() takes the very object that consume() or enforce() returned, not a copy.',
    );
  }

  /** Restores the client's full budget and lifts any block. Rejects when the store is down. */
  async reset(client: RateLimitClient, limits?: RateLimits): Promise<void> {
    await this.limiter.reset(
      await this.charges.forAdjustment(client, this.limits.resolveOnAllRoutes(limits)),
    );
  }

  /** Refuses the client for `seconds`, or until a longer block ends. Rejects when the store is down. */
  async block(client: RateLimitClient, seconds: number, limits?: RateLimits): Promise<void> {
    const blockMs = toMs(parseOption(secondsFrom(0.001), 'seconds', seconds, SERVICE_PLACE));
    await this.limiter.block(
      await this.charges.forAdjustment(client, this.limits.resolveOnAllRoutes(limits)),
      blockMs,
    );
  }

  private check(
    kind: 'consume' | 'peek',
    client: RateLimitClient,
    input: RateLimits | undefined,
    options: RateLimitCheckOptions | undefined,
  ): Decision | Promise<Decision> {
    const limits = this.limits.resolve(input);
    const cost =
      options === undefined
        ? undefined
        : parseOptions<{ cost: number }>({ cost: COST }, options, SERVICE_PLACE).cost;
    const charges = this.settings.enabled ? this.charges.forCheck(client, limits, cost) : [];
    return Array.isArray(charges)
      ? this.decide(kind, limits, charges)
      : charges.then((resolved) => this.decide(kind, limits, resolved));
  }

  private decide(
    kind: 'consume' | 'peek',
    limits: readonly Limit[],
    charges: LimitCharge[],
  ): Decision | Promise<Decision> {
    if (charges.length > 0)
      return kind === 'consume' ? this.limiter.consume(charges) : this.limiter.peek(charges);
    // Nothing limits this client, so every budget is reported as full.
    const free = limits.map((limit) =>
      createCharge(limit, '', typeof limit.maxRequests === 'number' ? limit.maxRequests : Infinity, 0),
    );
    return new Decision(free, { nowMs: this.limiter.now(), outcomes: free.map(uncounted) }, 'store');
  }
}
