import { type CanActivate, type ExecutionContext, Inject, Injectable } from '@nestjs/common';
import { takesPlace } from '../../core/strategy.js';
import { rawOf } from '../../http/exchange.js';
import { HeaderWriter } from '../../http/headers.js';
import { Admission, RequestEndedError } from '../../limiter/requests/admission.js';
import type { Decision } from '../../limiter/charges/decision.js';
import { Limiter } from '../../limiter/limiter.js';
import {
  associateAdmission,
  attachAdmission,
  edgeAdmissionOf,
  noteConnection,
  noteSkippedCost,
} from '../../limiter/requests/request-admissions.js';
import type { Stage } from '../../limiter/requests/stages.js';
import { checkBoundGuards } from '../internals/bound-guards.js';
import { watchCallPipeline } from '../internals/call-pipeline.js';
import { GuardOverride } from '../internals/guard-override.js';
import { markThrown } from '../internals/thrown-refusals.js';
import { hasAppFunctions, EarlyFunctions, type GuardedCall } from '../mistakes/early-functions.js';
import { refusalOf } from '../refusal.js';
import { RouteTable } from '../routes/route-table.js';
import type { Route } from '../routes/route.js';
import { SETTINGS, type Settings } from '../settings.js';
import type { Transport } from '../transports/transport.js';
import { Transports } from '../transports/transports.js';
import { bindEnhancers, needsCallPipeline } from './bindings.js';
import { onHangUp } from './hang-ups.js';
import { LeadingGuard } from './leading.guard.js';
import { Lifetime, lifetimeOf } from './lifetime.js';
import { type Plan, planOf } from './plan.js';

type Verdict = boolean | Promise<boolean>;

/** A route's `Plan`, plus the check for functions that run too early if its limits have any functions. */
type WatchedPlan = Plan & { readonly earlyFunctions: EarlyFunctions | undefined };

/** The state of one request or message while it passes through the guards. */
interface Call extends GuardedCall {
  readonly gate: Gate;
  readonly route: Route;
  readonly plan: WatchedPlan;
  readonly transport: Transport;
  visitCount: number;
  anonymousAt: Stage | undefined;
  /** Set only if something needs to know how the call ends. */
  lifetime: Lifetime | undefined;
}

/**
 * The key under which a call's `Call` is kept on its `ExecutionContext`, which all guards share. Null means no limits.
 */
const CALL = Symbol('RateLimitCall');
type MarkedContext = ExecutionContext & { [CALL]?: Call | null };

/**
 * A guard that runs after all others and checks the `afterGuards` stage. `bindEnhancers` binds it where it is needed.
 */
const lateGuard: CanActivate = {
  canActivate(context: MarkedContext) {
    const call = context[CALL];
    if (call?.lifetime) call.lifetime.hasPassedGuards = true;
    return call?.gate.check(call, context, 'afterGuards') ?? true;
  },
};

/**
 * Does the work of the guards: it starts each call's `Admission`, checks each stage, and sends headers or a refusal.
 */
@Injectable()
export class Gate {
  /**
   * Each route's plan, made on its first call, when the app has added all its guards. Calls that global guards do not
   * reach have other guards, and so use the second map.
   */
  private readonly plansWithGlobals = new Map<Route, WatchedPlan | undefined>();
  private readonly plansWithoutGlobals = new Map<Route, WatchedPlan | undefined>();
  private watchesPipeline = false;

  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(RouteTable) private readonly routes: RouteTable,
    @Inject(Transports) private readonly transports: Transports,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
    @Inject(GuardOverride) private readonly override: GuardOverride,
  ) {}

  /**
   * Binds the extra guards and interceptors that routes need. It must run while Nest creates providers, because Nest
   * reads a handler's guards before any lifecycle hook.
   */
  async prepare(): Promise<this> {
    if (!this.settings.enabled) return this;
    checkBoundGuards();
    const { routes, edgeLimits } = this.routes;
    for (const route of routes) bindEnhancers(route, lateGuard, edgeLimits);
    const hasEdgePlaces = edgeLimits.some(takesPlace);
    if (hasEdgePlaces || routes.some(needsCallPipeline)) await this.watchPipeline();
    return this;
  }

  /**
   * Called each time the module's guard sees a call. The first visit checks the `beforeGuards` stage, and the second
   * checks `amongGuards`. Any further visit lets the call pass.
   */
  visit(context: MarkedContext): Verdict {
    const known = context[CALL];
    if (known === undefined) return this.begin(context);
    return known === null || ++known.visitCount > 2 || known.gate.check(known, context, 'amongGuards');
  }

  check(call: Call, context: ExecutionContext, stage: Stage): Verdict {
    const { admission, route, plan, transport } = call;
    if (plan[stage].length === 0) return finishStage(call, context, stage);
    // Read the request again at each stage, because a guard may have replaced it in a GraphQL context.
    const req = transport.requestOf(context);
    admission.enter(route.name, route.limits, req);
    if (plan.earlyFunctions && !Object(req).user) call.anonymousAt = stage;
    const decision = admission.check(plan[stage], context);
    return decision instanceof Promise
      ? decision.then((decided) => this.applyDecision(call, context, stage, decided), turnAwayIfEnded)
      : this.applyDecision(call, context, stage, decision);
  }

  private begin(context: MarkedContext): Verdict {
    const transport = this.transports.of(context.getType());
    if (!transport || !this.settings.enabled || this.override.isActive) return skipLimits(context);
    const route = this.routes.routeOf(context.getClass(), context.getHandler());
    this.routes.onCall?.(route, context);
    if (route.skipsCost && transport.covers(route, context)) noteSkippedCost(transport.requestOf(context));
    if (route.limits.length === 0 || !transport.covers(route, context)) return skipLimits(context);
    const plan = this.planFor(route, LeadingGuard.of(context));
    if (!plan) return skipLimits(context);
    const needsEnd = route.watchesOutcome || plan.isSplit;
    // Install the pipeline's wrappers now and start again. This happens only for a handler that start-up did not find.
    if (needsEnd && !this.watchesPipeline && needsCallPipeline(route))
      return this.watchPipeline().then(() => this.begin(context));

    const { addresses } = this.limiter;
    const address = addresses.addressOf(transport.originOf(context));
    if (address === undefined) return false;
    if (addresses.isExempt(address)) return skipLimits(context);

    const req = transport.requestOf(context);
    const group = addresses.groupOf(address);
    const admission = new Admission(this.limiter, req, group, route.name);
    const call: Call = {
      gate: this,
      admission,
      route,
      plan,
      transport,
      address: group,
      visitCount: 1,
      anonymousAt: undefined,
      lifetime: undefined,
    };
    context[CALL] = call;
    const atEdge = this.routes.edgeLimits.length > 0 ? edgeAdmissionOf(req) : undefined;
    if (atEdge) admission.continueFrom(atEdge);
    if (context.getType() === 'http') attachAdmission(req as object, admission);
    else {
      associateAdmission(req, admission);
      if (!transport.responseOf(context)) noteConnection(req);
    }

    if (needsEnd || atEdge?.tookPlaces) watchEnd(call, context, atEdge && lifetimeOf([req], 'http'));
    return this.check(call, context, 'beforeGuards');
  }

  private planFor(route: Route, leading: LeadingGuard | undefined): WatchedPlan | undefined {
    const plans = leading ? this.plansWithGlobals : this.plansWithoutGlobals;
    return plans.get(route) ?? plans.set(route, this.createPlan(route, leading)).get(route);
  }

  private createPlan(route: Route, leading: LeadingGuard | undefined): WatchedPlan | undefined {
    const plan = planOf(route, leading, lateGuard);
    if (!plan) return undefined;
    const { edgeLimits } = this.routes;
    const isWatched = hasAppFunctions(route, edgeLimits);
    return {
      ...plan,
      earlyFunctions: isWatched ? new EarlyFunctions(this.limiter, route, plan, edgeLimits) : undefined,
    };
  }

  private async watchPipeline(): Promise<void> {
    await watchCallPipeline();
    this.watchesPipeline = true;
  }

  private applyDecision(call: Call, context: ExecutionContext, stage: Stage, decision?: Decision): Verdict {
    const { admission, plan, transport } = call;
    const response = decision && transport.responseOf(context);
    const amongOthers = transport.sharesResponse || plan.isSplit;
    if (response) this.headers.write(response, decision, transport.requestOf(context), amongOthers);
    if (decision && !decision.allowed) return this.refuse(transport, context, decision);
    if (stage === plan.last) admission.admit();
    return finishStage(call, context, stage);
  }

  private async refuse(
    transport: Transport,
    context: ExecutionContext,
    decision: Decision,
  ): Promise<boolean> {
    const error = await refusalOf(this.settings, decision, context, (standard) =>
      transport.translate(standard, context),
    );
    transport.beforeFilters?.(error, context, decision);
    transport.deliver?.(error, context);
    throw markThrown(error, { forCatchAll: transport.forCatchAll });
  }
}

/**
 * Lets a call continue after a stage. After the last guard, it first checks for policy functions that ran too early.
 */
function finishStage(call: Call, context: ExecutionContext, stage: Stage): Verdict {
  const { earlyFunctions } = call.plan;
  if (stage !== 'afterGuards' || !earlyFunctions) return true;
  return earlyFunctions.inspect(call, call.transport.requestOf(context), context);
}

function skipLimits(context: MarkedContext): true {
  context[CALL] = null;
  return true;
}

function watchEnd(call: Call, context: ExecutionContext, outer?: Lifetime): void {
  const lifetime = new Lifetime(call.admission, context.getArgs(), context.getType(), outer);
  call.lifetime = lifetime;
  if (context.getType() === 'http')
    return lifetime.followResponse(rawOf(context.getArgByIndex(1)), 'turnedAway');
  const stop = onHangUp(context, call.transport, (mayBeStuck) => lifetime.abort(mayBeStuck));
  if (stop) lifetime.cleanUps.push(stop);
}

function turnAwayIfEnded(error: unknown): false {
  if (error instanceof RequestEndedError) return false;
  throw error;
}
