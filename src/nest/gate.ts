import {
  type CanActivate,
  type ExecutionContext,
  Inject,
  Injectable,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import type { Limit } from '../core/policy.js';
import { ClientAddresses } from '../limiter/client-addresses.js';
import type { Decision } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { type Caller, chargesOf } from './charges.js';
import { HeaderWriter } from './headers.js';
import { type CallOutcome, outcomeInterceptor, watchOutcome } from './outcome.interceptor.js';
import { refusalOf } from './refusal.js';
import { RouteTable } from './routes/route-table.js';
import type { Route } from './routes/route.js';
import { SETTINGS, type Settings } from './settings.js';
import type { Transport } from './transports/transport.js';
import { Transports } from './transports/transports.js';

/** One call to a limited handler. */
interface Visit extends Caller {
  readonly gate: Gate;
  readonly context: ExecutionContext;
  readonly route: Route;
  readonly transport: Transport;
  /** The decisions that have admitted it so far. */
  readonly admissions: Decision[];
}

/** All guards of a call share one context, so a mark on it makes the call pay once. */
const VISIT = Symbol('RateLimitVisit');
type MarkedContext = ExecutionContext & { [VISIT]?: Visit };

/** Bound at start-up, behind all other guards, to the handlers that have `afterGuards` limits. */
const lateGuard: CanActivate = {
  canActivate({ [VISIT]: visit }: MarkedContext) {
    return visit?.gate.check(visit, visit.route.lateLimits) ?? true;
  },
};

/** Takes a call from the guard to the limiter, and the decision back to the client. */
@Injectable()
export class Gate {
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(RouteTable) private readonly routes: RouteTable,
    @Inject(Transports) private readonly transports: Transports,
    @Inject(ClientAddresses) private readonly addresses: ClientAddresses,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
  ) {
    for (const route of settings.enabled ? routes.routes : []) {
      if (route.lateLimits.length > 0) bindOnce(route, lateGuard, UseGuards(lateGuard));
      if (route.watchesOutcome) bindOnce(route, outcomeInterceptor, UseInterceptors(outcomeInterceptor));
    }
  }

  admit(context: MarkedContext): boolean | Promise<boolean> {
    const transport = this.transports.of(context.getType());
    if (context[VISIT] || !transport || !this.settings.enabled) return true;
    const route = this.routes.routeOf(context.getClass(), context.getHandler());
    if (route.limits.length === 0 || !transport.covers(route, context)) return true;
    const address = this.addresses.addressOf(transport.originOf(context));
    if (address === undefined) return false;
    if (this.addresses.isExempt(address)) return true;

    const req = transport.requestOf(context);
    const visit: Visit = {
      gate: this,
      req,
      context,
      address: this.addresses.groupOf(address),
      route,
      transport,
      admissions: [],
    };
    context[VISIT] = visit;
    if (route.watchesOutcome) watchOutcome(context, (outcome) => this.settle(visit, outcome));
    return this.check(visit, route.earlyLimits);
  }

  check(visit: Visit, limits: readonly Limit[]): boolean | Promise<boolean> {
    return andThen(chargesOf(limits, visit), (charges) => {
      if (charges.length === 0) return true;
      return andThen(this.limiter.consume(charges, visit.route.name), (decision) =>
        this.conclude(visit, decision),
      );
    });
  }

  private conclude(visit: Visit, decision: Decision): true | Promise<never> {
    const { context, route, transport } = visit;
    const response = transport.responseOf(context);
    if (response)
      this.headers.write(response, decision, transport.sharesResponse || route.lateLimits.length > 0);
    if (!decision.allowed) return this.refuse(visit, decision);
    visit.admissions.push(decision);
    return true;
  }

  /** A refused request spends nothing, so a refusal after the guards undoes the charge before them. */
  private async refuse({ context, transport, admissions }: Visit, decision: Decision): Promise<never> {
    for (const admission of admissions.splice(0)) await this.limiter.refund(admission);
    const error = await refusalOf(this.settings, decision, context, (standard) =>
      transport.translate(standard, context),
    );
    transport.deliver?.(error, context);
    throw error;
  }

  private settle({ admissions }: Visit, outcome: CallOutcome): void {
    const isReset = ({ resetOnSuccess }: Limit): boolean => resetOnSuccess && outcome === 'success';
    const uncounted = outcome === 'success' ? 'failures' : 'successes';
    for (const decision of admissions) {
      // The response has gone, and the limiter reports an outage itself.
      void Promise.allSettled([
        this.limiter.refund(decision, ({ policy }) => policy.count === uncounted && !isReset(policy)),
        this.limiter.reset(decision.charges.filter(({ policy }) => isReset(policy))),
      ]);
    }
  }
}

function andThen<T, R>(value: T | Promise<T>, next: (value: T) => R | Promise<R>): R | Promise<R> {
  return value instanceof Promise ? value.then(next) : next(value);
}

/** Handlers outlive an app, as in a test suite, so the same enhancer can be offered to one many times. */
function bindOnce({ type, method, methodName }: Route, enhancer: object, decorator: MethodDecorator): void {
  if (Reflect.hasOwnMetadata(enhancer, method)) return;
  Reflect.defineMetadata(enhancer, true, method);
  decorator(type.prototype, methodName, { value: method });
}
