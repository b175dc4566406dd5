import { parseOptions, type Parsers } from '../../core/options.js';
import type { Limit } from '../../core/policy.js';
import type { Caller } from '../charges/charge-builder.js';
import { createCharge, distinct, type LimitCharge } from '../charges/charge.js';
import { Decision, uncounted } from '../charges/decision.js';
import type { Limiter } from '../limiter.js';
import { ManualCall } from './manual-call.js';
import type { ManualChecksHost, ManualClients } from './manual-clients.js';
import { ignoredEndings } from '../mistakes/ignored-endings.js';
import type { RateLimitCheckOptions, RateLimitClient, RateLimitId } from '../options.js';
import type { ManualLimits } from '../policies/manual-limits.js';
import { COST, MAX_WAIT_MS } from '../policies/policy-parsers.js';
import { associateAdmission } from '../requests/request-admissions.js';
import { hasThresholds } from '../thresholds/thresholds.js';

const CHECK_PARSERS: Parsers<RateLimitCheckOptions> = {
  cost: COST,
  maxWaitMs: MAX_WAIT_MS,
  signal: (value, reject) =>
    value instanceof AbortSignal ? value : reject("Use an AbortController's signal."),
};

/** The parsed arguments of one `consume` or `peek`. */
interface Check {
  readonly kind: 'consume' | 'peek';
  readonly limits: readonly Limit[];
  /** Who the check is for. It is undefined if the client is exempt, or the limiter is disabled. */
  readonly caller: Caller | undefined;
  readonly options: RateLimitCheckOptions | undefined;
  readonly req: object | undefined;
}

/**
 * For a decision in which `skip` left some limits out, all the limits that were asked for. `settle` needs their
 * names.
 */
export const limitsAskedFor: WeakMap<Decision, readonly Limit[]> = new WeakMap();

/** Runs a `consume` or `peek`, from its arguments to its decision. */
export class ManualChecker {
  private readonly checkedForEndings = new WeakSet<Limit>();

  constructor(
    private readonly limiter: Limiter,
    private readonly limits: ManualLimits,
    private readonly clients: ManualClients,
    private readonly host: ManualChecksHost,
  ) {}

  /**
   * Runs a `consume` or `peek`, and turns a synchronous throw into a rejection. It is not `async`, because that
   * would wrap the store's promise in another, and add two microtasks to every check.
   */
  check(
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
    const options = given === undefined ? undefined : parseOptions(CHECK_PARSERS, given, this.host.location);
    options?.signal?.throwIfAborted();
    const caller = this.limiter.settings.enabled ? this.clients.limitedCallerOf(client) : undefined;
    const check = { kind, limits, caller, options, req: (client as { req?: object } | null)?.req };
    if (!caller) return this.conclude(check, this.unlimited(limits), false);

    const charges = this.limiter.charges.forCheck(limits, caller, undefined, options?.cost);
    return Array.isArray(charges) ? this.decide(check, charges) : charges.then(this.decide.bind(this, check));
  }

  private decide(check: Check, charges: readonly LimitCharge[]): Decision | Promise<Decision> {
    const { waitingRoom } = this.limiter;
    if (charges.length === 0) return this.conclude(check, this.unlimited(check.limits), false);
    if (check.kind === 'peek') return waitingRoom.peek(distinct(charges));
    const decision = waitingRoom.consume(distinct(charges), check.options);
    return decision instanceof Decision
      ? this.conclude(check, decision, true)
      : decision.then((decided) => this.conclude(check, decided, true));
  }

  /**
   * Finishes a check. For a `consume`, it records the call on its request for `settle` and `decisionOf`. If any
   * limit applied (`wasDecided`), it also emits the decision's event and checks the thresholds.
   */
  private conclude(check: Check, decision: Decision, wasDecided: boolean): Decision | Promise<Decision> {
    const { kind, limits, caller, options, req } = check;
    if (kind === 'peek') return decision;
    if (req) associateAdmission(req, new ManualCall(limits, decision, options?.cost !== undefined));
    if (!wasDecided) return decision;
    if (decision.charges.length < limits.length) limitsAskedFor.set(decision, limits);
    for (let i = 0; i < limits.length; i++)
      if (limits[i].count !== 'all' || limits[i].resetOnSuccess) this.warnIfEndingIsIgnored(limits[i]);
    this.limiter.announce(decision, undefined, caller?.address);
    return hasThresholds(decision) ? this.judgeThresholds(decision, req) : decision;
  }

  /**
   * Checks whether the decision has reached a threshold. For an admitted HTTP request that waits until the
   * request ends, since the cost may yet be refunded or settled. Otherwise it happens before the result
   * resolves.
   */
  private judgeThresholds(decision: Decision, req: object | undefined): Decision | Promise<Decision> {
    const { thresholds } = this.limiter;
    const end = (): void => thresholds.end(decision);
    thresholds.begin(decision);
    if (req && decision.allowed && this.host.onRequestEnd?.(req, end)) return decision;
    end();
    return thresholds.checksInProgress(decision.charges)?.then(() => decision) ?? decision;
  }

  private warnIfEndingIsIgnored(limit: Limit): void {
    if (this.checkedForEndings.has(limit)) return;
    this.checkedForEndings.add(limit);
    this.limiter.mistakes.report(ignoredEndings(limit, this.limiter.policies, this.host.location));
  }

  /**
   * Makes the decision for a client that is exempt or skipped, or when the limiter is off: admitted, with
   * nothing used.
   */
  private unlimited(limits: readonly Limit[]): Decision {
    const free = limits.map((limit) =>
      createCharge(limit, '', typeof limit.maxRequests === 'number' ? limit.maxRequests : Infinity, 0),
    );
    return new Decision(free, { nowMs: this.limiter.now(), outcomes: free.map(uncounted) }, 'store', true);
  }
}
