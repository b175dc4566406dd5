import {
  type CanActivate,
  type ExecutionContext,
  Inject,
  Injectable,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import type { Limit } from '../core/policy.js';
import { HeaderWriter } from '../http/headers.js';
import { Admission, andThen, RequestEndedError } from '../limiter/admission.js';
import type { Decision } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { associateAdmission, attachAdmission } from '../limiter/request-admissions.js';
import { outcomeInterceptor, watchEnding } from './outcome.interceptor.js';
import { refusalOf } from './refusal.js';
import { RouteTable } from './routes/route-table.js';
import type { Route } from './routes/route.js';
import { SETTINGS, type Settings } from './settings.js';
import type { Transport } from './transports/transport.js';
import { Transports } from './transports/transports.js';

/** What the late guard needs to go on with a call. */
interface Call {
  readonly gate: Gate;
  readonly admission: Admission;
  readonly route: Route;
  readonly transport: Transport;
}

/** All guards of a call share one context, so a mark on it makes the call pay once. */
const CALL = Symbol('RateLimitCall');
type MarkedContext = ExecutionContext & { [CALL]?: Call };

/** Bound at start-up, behind all other guards, to the handlers that have `afterGuards` limits. */
const lateGuard: CanActivate = {
  canActivate(context: MarkedContext) {
    const call = context[CALL];
    return call?.gate.check(call, context, call.route.lateLimits, true) ?? true;
  },
};

/** Takes a call from the guard to its admission, and the decision back to the client. */
@Injectable()
export class Gate {
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(RouteTable) private readonly routes: RouteTable,
    @Inject(Transports) private readonly transports: Transports,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
  ) {
    for (const route of settings.enabled ? routes.routes : []) {
      if (route.lateLimits.length > 0) bindOnce(route, lateGuard, UseGuards(lateGuard));
      if (route.watchesOutcome) bindOnce(route, outcomeInterceptor, UseInterceptors(outcomeInterceptor));
    }
  }

  admit(context: MarkedContext): boolean | Promise<boolean> {
    const transport = this.transports.of(context.getType());
    if (context[CALL] || !transport || !this.settings.enabled) return true;
    const route = this.routes.routeOf(context.getClass(), context.getHandler());
    if (route.limits.length === 0 || !transport.covers(route, context)) return true;
    const { addresses } = this.limiter;
    const address = addresses.addressOf(transport.originOf(context));
    if (address === undefined) return false;
    if (addresses.isExempt(address)) return true;

    const req = transport.requestOf(context);
    const admission = new Admission(this.limiter, req, addresses.groupOf(address), route.name);
    admission.enter(route.name, route.limits, req);
    if (context.getType() === 'http') attachAdmission(req as object, admission);
    else associateAdmission(req, admission);
    const call = (context[CALL] = { gate: this, admission, route, transport });
    const isLast = route.lateLimits.length === 0;
    if (route.watchesOutcome || !isLast) watchEnding(context, (ending) => admission.end(ending));
    return this.check(call, context, route.earlyLimits, isLast);
  }

  check(
    call: Call,
    context: ExecutionContext,
    limits: readonly Limit[],
    isLast: boolean,
  ): boolean | Promise<boolean> {
    const passes = andThen(call.admission.check(limits, context), (decision) => {
      const response = decision && call.transport.responseOf(context);
      if (response)
        this.headers.write(
          response,
          decision,
          call.transport.sharesResponse || call.route.lateLimits.length > 0,
        );
      if (decision && !decision.allowed) return this.refuse(call, context, decision);
      if (isLast) call.admission.admit();
      return true;
    });
    return passes === true || Promise.resolve(passes).catch(turnAwayIfEnded);
  }

  private async refuse({ transport }: Call, context: ExecutionContext, decision: Decision): Promise<boolean> {
    const error = await refusalOf(this.settings, decision, context, (standard) =>
      transport.translate(standard, context),
    );
    transport.deliver?.(error, context);
    throw error;
  }
}

function turnAwayIfEnded(error: unknown): false {
  if (error instanceof RequestEndedError) return false;
  throw error;
}

/** Handlers outlive an app, as in a test suite, so the same enhancer can be offered to one many times. */
function bindOnce({ type, method, methodName }: Route, enhancer: object, decorator: MethodDecorator): void {
  if (Reflect.hasOwnMetadata(enhancer, method)) return;
  Reflect.defineMetadata(enhancer, true, method);
  decorator(type.prototype, methodName, { value: method });
}
