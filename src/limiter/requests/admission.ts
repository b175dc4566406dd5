import type { Limit } from '../../core/policy.js';
import { type Caller, callerOfRequest } from '../charges/charge-builder.js';
import { distinct, isSameBudget, type LimitCharge } from '../charges/charge.js';
import { Decision } from '../charges/decision.js';
import { applyEnding, type Ending } from './ending.js';
import type { Limiter } from '../limiter.js';
import { hasThresholds } from '../thresholds/thresholds.js';

/** What a stage's check rejects with when the request ended as it waited. It has spent nothing there. */
export class RequestEndedError extends Error {
  override readonly name: string = 'RequestEndedError';
}

/** Undefined when no limit of the stage applies. */
type StageResult = Decision | undefined;

/**
 * One request's way through its limits: any number of stages, one outcome in events, and exactly one end.
 * Its fields are private at run time too, since it hangs on a request that the app may log.
 */
export class Admission {
  readonly #limiter: Limiter;
  #caller: Caller;
  #route: string;
  /** The limits of its route, checked yet or not. */
  #limits: readonly Limit[] = [];
  /** The stages that have admitted it, and whose charges stand. */
  #admitted: Decision[] = [];
  /** The same request's admission at the edge, if this one goes on from there. */
  #edge: Admission | undefined;
  #isContinued = false;
  #isCounted = false;
  #ending: Ending | undefined;
  /** Made when a stage may wait. */
  #waiting: AbortController | undefined;

  /** `address` is the client's: for IPv6, its prefix. `route` names the request until it has a handler. */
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

  /** The stages whose charges stand, from the edge on. */
  get decisions(): readonly Decision[] {
    return this.#edge ? [...this.#edge.#admitted, ...this.#admitted] : this.#admitted;
  }

  /** Whether a stage of its own took a concurrency place, which `end` gives back. */
  get tookPlaces(): boolean {
    return this.#admitted.some(({ charges }) => charges.some(({ leaseId }) => leaseId));
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  /**
   * Shares one outcome with the edge, whose charges no later refusal undoes. Only one call can: the further
   * fields of a GraphQL request each have an outcome of their own.
   */
  continueFrom(edge: Admission): void {
    if (edge.#isContinued) return;
    edge.#isContinued = true;
    this.#edge = edge;
  }

  /** Tells the handler's name and limits, and the `req` that their functions get. */
  enter(route: string, limits: readonly Limit[], req: unknown): void {
    this.#route = route;
    this.#limits = limits;
    if (req !== this.#caller.req) this.#caller = { ...this.#caller, req };
  }

  /**
   * Checks one stage, in one store call. A refusal is the request's outcome, and refunds the earlier stages
   * but for the edge. There is no promise on memory unless a function has to run, or the request waits.
   */
  check(limits: readonly Limit[], context: unknown): StageResult | Promise<StageResult> {
    const charges = this.#limiter.charges.forCheck(limits, this.#caller, context);
    return Array.isArray(charges) ? this.#consume(charges) : charges.then((built) => this.#consume(built));
  }

  /** No stage is left, so the request counts as allowed. If this never comes, `end` counts it. */
  admit(): void {
    const { decisions } = this;
    if (decisions.length > 0) this.#count(Decision.merge(decisions));
  }

  /** Only the first call has any effect. */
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

  /** A budget that an earlier stage has charged is owed only what this one costs more. */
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
    // The client left while the store was being asked.
    if (this.#ending) {
      this.admit();
      applyEnding(this.#limiter, decision, this.#ending, this.#caller.req);
    }
    return decision;
  }

  #refuse(refusal: Decision): Decision | Promise<Decision> {
    const { ledger, thresholds } = this.#limiter;
    const undone = this.#admitted.splice(0);
    this.#count(refusal);
    if (undone.length === 0) return refusal;
    // A cached refusal means rapid retries. Delay the refunds, so that the next request can reuse the charges.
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

  #count(outcome: Decision): void {
    const first = this.#edge ?? this;
    const isNew = !first.#isCounted;
    first.#isCounted = true;
    if (isNew) this.#limiter.announce(outcome, this.#route, this.#caller.address);
  }
}

function mayWait({ policy }: LimitCharge): boolean {
  return policy.maxWaitMs > 0;
}
