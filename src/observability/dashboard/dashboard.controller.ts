import { type CanActivate, Controller, Get, Inject, Post, Req, Res, SetMetadata } from '@nestjs/common';
import { type Type, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { CommandSkippedError, RateLimitConfigError, StoreUnavailableError } from '../../core/errors.js';
import { DEFAULT_POLICY } from '../../core/policy.js';
import type { RateLimitOptions } from '../../nest/options.js';
import { RateLimit } from '../../nest/rate-limit.decorator.js';
import { RateLimitService } from '../../nest/rate-limit.service.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';
import { BudgetActions } from './budgets/budget-actions.js';
import { SharedFigures } from './figures/shared-figures.js';
import { IS_DASHBOARD } from './is-dashboard.js';
import { LimiterPort } from './limiter-port.js';
import { OverrideActions } from './override-actions.js';
import { Overviews } from './overviews.js';
import { CONTENT_SECURITY_POLICY, PAGE } from './page/page.js';
import { RouteList } from './route-list.js';
import { byIpAndOrigin, sameOriginGuard } from './same-origin.js';

/**
 * The dashboard's own limit. It counts only failed requests, to limit password guessing. Every field is set, so that
 * the app's defaults cannot weaken it.
 */
const FAILED_REQUESTS: RateLimitOptions = {
  ...(DEFAULT_POLICY as RateLimitOptions),
  name: DASHBOARD_POLICY,
  maxRequests: 30,
  windowSeconds: 300,
  strategy: 'slidingWindow',
  count: 'failures',
  cost: 1,
  keyFunction: byIpAndOrigin,
  beforeGuards: true,
  skip: () => false,
  message: 'Too many failed requests. Try again later.',
};

const HEADERS = {
  'Cache-Control': 'no-store',
  'Content-Security-Policy': CONTENT_SECURITY_POLICY,
  'Referrer-Policy': 'same-origin',
  'X-Content-Type-Options': 'nosniff',
};

interface HttpRequest {
  readonly body?: unknown;
}

/**
 * Creates the dashboard's controller. Each app needs its own class, because the path and guards are class metadata. The
 * handlers write their responses directly, so that the app's interceptors and filters cannot reshape them. Clients are
 * sent in POST bodies, so that no key appears in a URL.
 */
export function createController(path: string, guards: readonly (Type<CanActivate> | CanActivate)[]): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(sameOriginGuard, ...guards)
  @RateLimit(FAILED_REQUESTS)
  @SetMetadata('swagger/apiExcludeController', [true])
  @SetMetadata(IS_DASHBOARD, true)
  class RateLimitDashboardController {
    constructor(
      @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
      @Inject(RateLimitService) private readonly rateLimits: RateLimitService,
      @Inject(LimiterPort) private readonly limiter: LimiterPort,
      @Inject(SharedFigures) private readonly figures: SharedFigures,
      @Inject(Overviews) private readonly overviews: Overviews,
      @Inject(RouteList) private readonly routeList: RouteList,
      @Inject(BudgetActions) private readonly budgets: BudgetActions,
      @Inject(OverrideActions) private readonly overrides: OverrideActions,
    ) {}

    @Get()
    page(@Res() res: unknown): void {
      this.send(res, 200, 'text/html', PAGE);
    }

    @Get('overview')
    overview(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.overviews.current());
    }

    @Get('routes')
    routes(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, async () => this.routeList.all(await this.figures.all()));
    }

    @Post('lookup')
    lookUp(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.budgets.lookUp(req.body));
    }

    @Post('reset')
    reset(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.budgets.reset(req.body));
    }

    @Post('block')
    block(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.budgets.block(req.body, req));
    }

    @Post('unblock')
    unblock(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.budgets.unblock(req.body));
    }

    @Post('override')
    override(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.overrides.set(req.body, req));
    }

    @Post('clear-override')
    clearOverride(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(req, res, () => this.overrides.clear(req.body, req));
    }

    private async answer(req: HttpRequest, res: unknown, work: () => unknown): Promise<void> {
      // Refund the dashboard's limit. The request passed the guards, so even an error from here on is not a failed
      // sign-in.
      const refund = this.rateLimits.settle({ req }, { [DASHBOARD_POLICY]: 0 });
      const [[status, body]] = await Promise.all([respondTo(work, this.limiter), refund]);
      this.send(res, status, 'application/json', JSON.stringify(body));
    }

    private send(res: unknown, status: number, type: string, body: string): void {
      const { httpAdapter } = this.host;
      for (const [name, value] of Object.entries({ ...HEADERS, 'Content-Type': `${type}; charset=utf-8` }))
        httpAdapter.setHeader(res, name, value);
      httpAdapter.reply(res, body, status);
    }
  }
  return RateLimitDashboardController;
}

async function respondTo(
  work: () => unknown,
  { store }: LimiterPort,
): Promise<[status: number, body: unknown]> {
  try {
    return [200, await work()];
  } catch (error) {
    if (error instanceof RateLimitConfigError) return [400, { message: error.message }];
    if (!(error instanceof StoreUnavailableError)) throw error;
    return [503, { message: describeStoreFailure(error), isStoreDown: !!store.outage }];
  }
}

function describeStoreFailure(error: StoreUnavailableError): string {
  if (!(error instanceof CommandSkippedError))
    return 'The store did not confirm this, so it may or may not have taken effect. Check when the store is back.';
  return error.reason === 'down'
    ? 'The store is down, so nothing was changed. Try again when it is back.'
    : 'The store is busy, so nothing was changed. Try again.';
}
