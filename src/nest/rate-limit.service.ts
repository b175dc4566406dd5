import type { IncomingMessage } from 'node:http';
import { type ExecutionContext, ForbiddenException, Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { RateLimitDecision } from '../core/decision.js';
import { HeaderWriter } from '../http/headers.js';
import type { Decision } from '../limiter/charges/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { ManualChecks } from '../limiter/manual/manual-checks.js';
import type { RateLimitCheckOptions, RateLimitClient, RateLimitId } from '../limiter/options.js';
import { decisionsOf } from '../limiter/requests/request-admissions.js';
import type { RateLimitEvent } from '../limiter/reporting/subscriptions.js';
import { observeEvents } from './events.js';
import { markThrown } from './internals/thrown-refusals.js';
import type { RateLimits } from './options.js';
import { watchRequestEnds } from './request-ends.js';
import { isStandardRefusal, refusalOf } from './refusal.js';
import { SETTINGS, type Settings } from './settings.js';
import { Handshakes } from './transports/handshakes.js';
import { isResponse } from './transports/http.transport.js';
import { responseTo } from './transports/responses.js';
import { Transports } from './transports/transports.js';

/** Checks limits from the app's own code, on the same budgets as the guard. `limits` defaults to the module's. */
@Injectable()
export class RateLimitService extends ManualChecks<ExecutionContext> {
  /** A stream of decisions, crossed thresholds, lost leases and outages. It costs nothing without a subscriber. */
  readonly events: Observable<RateLimitEvent>;

  /** @internal */
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) limiter: Limiter,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
    @Inject(Handshakes) handshakes: Handshakes,
    // `Transports` depends on the route table, so injecting it also makes decorators' policies known before any check.
    @Inject(Transports) private readonly transports: Transports,
  ) {
    super(limiter, {
      location: 'a call to RateLimitService',
      hasGuard: true,
      onRequestEnd: watchRequestEnds(),
      addressOf(req: IncomingMessage) {
        const isHandshake = req.socket && req.headers && !('ip' in req);
        const address = limiter.addresses.addressOf(isHandshake ? handshakes.originOf(req) : req);
        if (address) return address;
        throw new ForbiddenException('The client hung up before its address could be read.');
      },
    });
    this.events = observeEvents(limiter);
  }

  /**
   * Like `consume`, but a refusal throws, and reaches its client as the guard's would, on any transport.
   * With `{ req }`, an admitted request gets the headers too.
   */
  async enforce(
    client: RateLimitClient | RateLimitId,
    limits?: RateLimits,
    options?: RateLimitCheckOptions<number | bigint>,
  ): Promise<RateLimitDecision> {
    const decision = (await this.consume(client, limits, options)) as Decision;
    if (!decision.allowed) throw await this.errorFor(decision);
    const { req } = client as { req?: object };
    if (req && decision.receipt) this.report(decision, req);
    return decision;
  }

  /** Writes the headers for an admitted manual check. They report the tightest of its limits and the guard's. */
  private report(decision: Decision, req: object): void {
    const response = responseTo(req);
    if (!response) return;
    for (const each of decisionsOf(req)) this.headers.writeStandard(response, each, true);
    this.headers.write(response, decision, req, true);
  }

  private async errorFor(decision: Decision): Promise<Error> {
    const error = await refusalOf(this.settings, decision);
    return markThrown(error, {
      beforeFilters: (host) => {
        const transport = this.transports.of(host.getType());
        transport?.beforeFilters?.(error, host, decision);
        const response = transport?.responseOf(host);
        if (!transport || !isResponse(response)) return;
        const req = transport.requestOf(host as ExecutionContext);
        this.headers.write(response, decision, req, transport.sharesResponse);
      },
      translate: async (host) => {
        const transport = this.transports.of(host.getType());
        const translated =
          transport && isStandardRefusal(error) ? await transport.translate(error, host) : error;
        transport?.deliver?.(translated, host);
        return translated;
      },
    });
  }
}
