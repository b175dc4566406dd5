import { AsyncLocalStorage } from 'node:async_hooks';
import type { ServerResponse } from 'node:http';
import { type ExecutionContext, Inject, Injectable } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { onResponseEnd, rawOf } from '../../../http/exchange.js';
import type { Decision } from '../../../limiter/charges/decision.js';
import { RateLimitService } from '../../../nest/rate-limit.service.js';
import type { Route } from '../../../nest/routes/route.js';
import { DASHBOARD_POLICY } from '../../dashboard-policy.js';
import { LimiterPort } from '../limiter-port.js';
import { IS_DASHBOARD } from '../is-dashboard.js';
import type { CheckOutcome } from '../views.js';

/** An HTTP request that has reached a route. */
interface Call {
  readonly route: string;
  readonly req: object;
  readonly response: ServerResponse;
  /** The outcome under which the request was counted when its route's limits were checked. */
  counted?: CheckOutcome;
  hasManualCheck?: boolean;
  /** Set if a manual check refused the request, to `'refused'` or `'unavailable'`. */
  refusal?: CheckOutcome;
}

/**
 * Finds the HTTP request during which each manual check is made. A call such as `enforce('555-0100')` names no request,
 * so this uses `AsyncLocalStorage`, which slows every promise a little. It is therefore switched on only once the app
 * injects `RateLimitService` or makes a manual check.
 */
@Injectable()
export class HandlerChecks {
  /**
   * Called when a manual check has changed the outcome of a finished request from `counted` to `outcome`. `counted` is
   * undefined if no limit had counted the request.
   */
  onRecount: (counted: CheckOutcome | undefined, outcome: CheckOutcome) => void = () => undefined;

  private readonly calls = new AsyncLocalStorage<Call | undefined>();

  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(DiscoveryService) discovery: DiscoveryService,
  ) {
    const hosts = [...discovery.getControllers(), ...discovery.getProviders()];
    if (hosts.some(injectsService)) this.followCalls();
    for (const outcome of ['allowed', 'refused', 'shadowRefused'] as const)
      limiter.events.on(outcome, (decision, route) => this.note(outcome, decision, route));
  }

  /**
   * The name of the route whose request is running. It is undefined in work that outlives the response, like a timer.
   */
  get currentRoute(): string | undefined {
    return this.currentCall()?.route;
  }

  private currentCall(): Call | undefined {
    const call = this.calls.getStore();
    return call?.response.writableEnded ? undefined : call;
  }

  private followCalls(): void {
    this.limiter.table.onCall ??= (route, context) => this.enter(route, context);
  }

  private enter({ name, kind, limits }: Route, context: ExecutionContext): void {
    if (kind !== 'http' || limits.some((limit) => limit.name === DASHBOARD_POLICY)) return;
    const [req, response] = context.getArgs<object[]>();
    this.calls.enterWith({ route: name, req, response: rawOf(response) });
  }

  private note(outcome: CheckOutcome, decision: Decision, route: string | undefined): void {
    if (route === undefined) this.followCalls();
    const call = this.currentCall();
    if (!call) return;
    if (route === call.route) call.counted = outcome;
    if (route !== undefined) return;
    if (!decision.allowed) call.refusal = decision.authority === 'none' ? 'unavailable' : 'refused';
    if (!call.hasManualCheck) onResponseEnd(call.response, () => this.recount(call));
    call.hasManualCheck = true;
  }

  /**
   * Corrects the counted outcome of a finished request that made manual checks. It counts as refused only if a check
   * refused it and the status is 400 or more, because a handler may still answer from a cache.
   */
  private recount({ req, response, counted, refusal }: Call): void {
    counted ??= this.limiter.edgeDecisionOf(req) && 'allowed';
    const outcome = (response.statusCode >= 400 ? refusal : undefined) ?? counted ?? 'allowed';
    if (counted !== 'refused' && counted !== outcome) this.onRecount(counted, outcome);
  }
}

function injectsService({ metatype, inject }: { metatype: unknown; inject?: unknown[] | null }): boolean {
  const type = Object(metatype) as object;
  const parameters = (Reflect.getMetadata('design:paramtypes', type) ?? []) as unknown[];
  return !Reflect.hasMetadata(IS_DASHBOARD, type) && (inject ?? parameters).includes(RateLimitService);
}
