import type { IncomingMessage } from 'node:http';
import { type ExecutionContext, ForbiddenException, Inject, Injectable } from '@nestjs/common';
import type { Observable } from 'rxjs';
import type { RateLimitDecision } from '../core/decision.js';
import { HeaderWriter } from '../http/headers.js';
import type { Decision } from '../limiter/decision.js';
import { Limiter } from '../limiter/limiter.js';
import { ManualChecks } from '../limiter/manual-checks.js';
import type { RateLimitCheckOptions, RateLimitClient } from '../limiter/options.js';
import type { RateLimitEvent } from '../limiter/subscriptions.js';
import { observeEvents } from './events.js';
import { attachHeaders } from './internals/thrown-headers.js';
import type { RateLimits } from './options.js';
import { refusalOf } from './refusal.js';
import { RouteTable } from './routes/route-table.js';
import { SETTINGS, type Settings } from './settings.js';
import { Handshakes } from './transports/handshakes.js';

/** Manual checks, on the same budgets as the guard. `limits` defaults to the module's `limits`. */
@Injectable()
export class RateLimitService extends ManualChecks<ExecutionContext> {
  /** Decisions to spend, thresholds, lost leases and outages. It costs nothing without a subscriber. */
  readonly events: Observable<RateLimitEvent>;

  /** @internal */
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(Limiter) limiter: Limiter,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
    @Inject(Handshakes) handshakes: Handshakes,
    // Built first, so that the policies which decorators name are known to any check.
    @Inject(RouteTable) _routes: RouteTable,
  ) {
    super(limiter, {
      place: 'a call to RateLimitService',
      addressOf(req: IncomingMessage) {
        const isHandshake = req.socket && req.headers && !('ip' in req);
        const address = limiter.addresses.addressOf(isHandshake ? handshakes.originOf(req) : req);
        if (address) return address;
        throw new ForbiddenException('The client hung up before its address could be read.');
      },
    });
    this.events = observeEvents(limiter);
  }

  /** Like `consume`, but a refusal throws, and its HTTP response has the headers that the guard's would. */
  async enforce(
    client: RateLimitClient,
    limits?: RateLimits,
    options?: RateLimitCheckOptions,
  ): Promise<RateLimitDecision> {
    const decision = (await this.consume(client, limits, options)) as Decision;
    if (decision.allowed) return decision;
    const error = await refusalOf(this.settings, decision);
    throw attachHeaders(error, (response) => this.headers.write(response, decision));
  }
}
