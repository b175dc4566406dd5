import type { Limit } from '../../core/policy.js';
import { type Caller, callerOfRequest } from '../charges/charge-builder.js';
import { distinct, isSameBudget, type LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import { applyEnding, type Ending } from './ending.js';
import type { Limiter } from '../limiter.js';
import { hasThresholds } from '../thresholds/thresholds.js';

/**
 * `Admission.check` rejects with this if the request ends while it waits for room. That check has spent
 * nothing.
 */
export class RequestEndedError extends Error {
  override readonly name: string = 'RequestEndedError';
}

/** The decision of one stage, or undefined if none of its limits had anything to charge. */
type StageResult = Decision | undefined;

/**
 * Tracks one request through its limits, which may be checked in several stages. It emits one decision event
 * for the request, and applies its ending once. Its fields are `#private`, because it is attached to a request
 * that the app may log.
 */
export class Admission {
  readonly #limiter: Limiter;
  #caller: Caller;
  #route: string;
  /** All the limits of the request's route, including those whose stage has not run yet. */
  #limits: readonly Limit[] = [];
  /**
   * The decisions of the stages that have admitted the request. A refusal in a later stage refunds and removes
   * them.
   */
  #admitted: Decision[] = [];
  /** The admission that checked this request against `edgeLimits`, if `continueFrom` has linked the two. */
  #edge: Admission | undefined;
  #isContinued = false;
  #isAnnounced = false;
  #ending: Ending | undefined;
  /** Aborts a wait for room when the request ends. It is created only for a limit with `maxWaitMs`. */
  #waiting: AbortController | undefined;

  /**
   * `address` is the client's IP address, or for IPv6 its prefix. `route` names the request in events until
   * `enter` gives the handler's name.
   */
  constructor(limiter: Limiter, req: unknown, address: string, route: string) {
    this.#limiter = limiter;
    this.#caller = callerOfRequest(req, address);
    this.#route = route;
  }

  get isManual(): false {
    return false;
  }

  get limits(): readonly Limit[] {
    return this.#limits;
  }

  /** The decisions of the stages that have admitted the request so far, starting with that of any `edgeLimits`. */
  get decisions(): readonly Decision[] {
    return this.#edge ? [...this.#edge.#admitted, ...this.#admitted] : this.#admitted;
  }

  /**
   * Whether this admission took a concurrency place, which `end` gives back. Places under `edgeLimits` do not
   * count.
   */
  get tookPlaces(): boolean {
    return this.#admitted.some(({ charges }) => charges.some(({ leaseId }) => leaseId));
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  /**
   * Links this admission to the one that checked the request's `edgeLimits`, so that the two emit one decision
   * event. A later refusal does not refund the edge's charges. Only the first admission can link to an edge, so
   * each further field of a GraphQL request emits its own event.
   */
  continueFrom(edge: Admission): void {
    if (edge.#isContinued) return;
    edge.#isContinued = true;
    this.#edge = edge;
  }

  /** Records the handler's name and limits, and the `req` to pass to those limits' functions. */
  enter(route: string, limits: readonly Limit[], req: unknown): void {
    this.#route = route;
    this.#limits = limits;
    if (req !== this.#caller.req) this.#caller = { ...this.#caller, req };
  }

  /**
   * Checks the limits of one stage, in one store call. A refusal refunds the earlier stages, except for
   * `edgeLimits`. On the memory store it returns synchronously, unless one of the app's functions has to run or
   * the request waits.
   */
  check(limits: readonly Limit[], context: unknown): StageResult | Promise<StageResult> {
    const charges = this.#limiter.charges.forCheck(limits, this.#caller, context);
    return Array.isArray(charges) ? this.#consume(charges) : charges.then((built) => this.#consume(built));
  }

  /** Emits the event for an admitted request. Call it after the last stage. If nothing does, `end` calls it. */
  admit(): void {
    const { decisions } = this;
    if (decisions.length > 0) this.#announceOnce(Decision.merge(decisions));
  }

  /**
   * Ends the request: stops any wait for room, and calls `applyEnding` to release places and make refunds. Only
   * the first call has any effect.
   */
  end(ending: Ending): void {
    if (this.#ending) return;
    this.#ending = ending;
    this.#waiting?.abort(new RequestEndedError());
    this.admit();
    for (const decision of this.#admitted) applyEnding(this.#limiter, decision, ending, this.#caller.req);
  }

  #consume(all: readonly LimitCharge[]): StageResult | Promise<StageResult> {
    const charges = this.#edge || this.#admitted.length > 0 ? this.#unpaid(distinct(all)) : distinct(all);
    if (charges.length === 0) return undefined;
    const options = charges.some(mayWait) ? { signal: this.#signal() } : undefined;
    const decision = this.#limiter.waitingRoom.consume(charges, options);
    return decision instanceof Decision
      ? this.#record(decision)
      : decision.then((decided) => this.#record(decided));
  }

  /**
   * Subtracts from each charge what earlier stages have spent on the same budget, and drops it if nothing is
   * left.
   */
  #unpaid(charges: readonly LimitCharge[]): LimitCharge[] {
    const earlier = this.decisions.flatMap((decision) => decision.charges);
    return charges.flatMap((charge) => {
      const paid = earlier.filter((other) => isSameBudget(other, charge));
      const cost = paid.reduce((left, other) => left - other.cost, charge.cost);
      if (paid.length === 0) return charge;
      return cost > 0 ? { ...charge, cost } : [];
    });
  }

  #signal(): AbortSignal {
    return this.#ending
      ? AbortSignal.abort(new RequestEndedError())
      : (this.#waiting ??= new AbortController()).signal;
  }

  #record(decision: Decision): Decision | Promise<Decision> {
    if (hasThresholds(decision)) this.#limiter.thresholds.begin(decision);
    if (!decision.allowed) return this.#refuse(decision);
    this.#admitted.push(decision);
    // The request ended while the store was answering, so `end` did not see this decision. Apply the ending to
    // it now.
    if (this.#ending) {
      this.admit();
      applyEnding(this.#limiter, decision, this.#ending, this.#caller.req);
    }
    return decision;
  }

  #refuse(refusal: Decision): Decision | Promise<Decision> {
    const { ledger, thresholds } = this.#limiter;
    const undone = this.#admitted.splice(0);
    this.#announceOnce(refusal);
    if (undone.length === 0) return refusal;
    // A refusal from the cache means that the client is retrying rapidly. Delay the refunds of the earlier
    // stages, so that its next request can reuse those units with no store call.
    if (refusal.authority === 'cache') {
      for (const decision of undone) {
        thresholds.drop(decision);
        ledger.refundSoon(decision);
      }
      return refusal;
    }
    const refunds = undone.map((decision) => ledger.refund(decision).then(() => thresholds.end(decision)));
    return Promise.all(refunds).then(() => refusal);
  }

  #announceOnce(outcome: Decision): void {
    const first = this.#edge ?? this;
    const isNew = !first.#isAnnounced;
    first.#isAnnounced = true;
    if (isNew) this.#limiter.announce(outcome, this.#route, this.#caller.address);
  }
}

function mayWait({ policy }: LimitCharge): boolean {
  return policy.maxWaitMs > 0;
}
