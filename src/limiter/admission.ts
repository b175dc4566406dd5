import type { Limit } from '../core/policy.js';
import { type Caller, callerOfRequest } from './charge-builder.js';
import { distinct, isSameBudget, type LimitCharge } from './charge.js';
import { Decision } from './decision.js';
import { applyEnding, type Ending } from './ending.js';
import type { Limiter } from './limiter.js';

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
  #atEdge: Decision | undefined;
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

  get limits(): readonly Limit[] {
    return this.#limits;
  }

  get decisions(): readonly Decision[] {
    return this.#admitted;
  }

  /** The part of `decisions` that no later refusal undoes. */
  get edgeDecision(): Decision | undefined {
    return this.#atEdge;
  }

  get hasEnded(): boolean {
    return this.#ending !== undefined;
  }

  /** The request has found its handler. The platform may have wrapped it since the edge. */
  enter(route: string, limits: readonly Limit[], req: unknown): void {
    this.#route = route;
    this.#limits = limits;
    if (req !== this.#caller.req) this.#caller = { ...this.#caller, req };
  }

  /** Checks the limits at the edge, before `enter`. */
  checkEdge(limits: readonly Limit[]): StageResult | Promise<StageResult> {
    return andThen(this.check(limits, undefined), (decision) => {
      if (decision?.allowed) this.#atEdge = decision;
      return decision;
    });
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
    if (this.#isCounted || this.#admitted.length === 0) return;
    this.#count(Decision.merge(this.#admitted));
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
    const charges = distinct(
      this.#admitted.length === 0 ? all : all.filter((charge) => !this.#hasPaid(charge)),
    );
    if (charges.length === 0) return undefined;
    const options = charges.some(mayWait) ? { signal: this.#signal() } : undefined;
    const decision = this.#limiter.waitingRoom.consume(charges, options);
    return decision instanceof Decision
      ? this.#record(decision)
      : decision.then((decided) => this.#record(decided));
  }

  #hasPaid(charge: LimitCharge): boolean {
    return this.#admitted.some(({ charges }) => charges.some((paid) => isSameBudget(paid, charge)));
  }

  #signal(): AbortSignal {
    return this.#ending
      ? AbortSignal.abort(new RequestEndedError())
      : (this.#waiting ??= new AbortController()).signal;
  }

  #record(decision: Decision): Decision | Promise<Decision> {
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
    const { ledger } = this.#limiter;
    const undone = this.#admitted.splice(this.#atEdge ? 1 : 0);
    if (!this.#isCounted) this.#count(refusal);
    // A refusal that the store did not even have to give is part of a flood.
    if (refusal.authority === 'cache') undone.splice(0).forEach((decision) => ledger.refundSoon(decision));
    if (undone.length === 0) return refusal;
    return Promise.all(undone.map((decision) => ledger.refund(decision))).then(() => refusal);
  }

  #count(outcome: Decision): void {
    this.#isCounted = true;
    this.#limiter.announce(outcome, this.#route, this.#caller.key as string);
    for (const decision of this.#admitted) this.#limiter.reportThresholds(decision);
  }
}

function mayWait({ policy }: LimitCharge): boolean {
  return policy.maxWaitMs > 0;
}

/** Goes on at once with a plain value, so that a check on memory makes no promise. */
export function andThen<T, R>(value: T | Promise<T>, next: (value: T) => R | Promise<R>): R | Promise<R> {
  return value instanceof Promise ? value.then(next) : next(value);
}
