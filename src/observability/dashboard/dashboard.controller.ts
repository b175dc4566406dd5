import { type CanActivate, Controller, Get, Inject, Post, Req, Res, SetMetadata } from '@nestjs/common';
import { type Type, UseGuards, VERSION_NEUTRAL } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { RateLimitConfigError, StoreUnavailableError } from '../../core/errors.js';
import { DEFAULT_POLICY } from '../../core/policy.js';
import type { RateLimitOptions } from '../../nest/options.js';
import { RateLimit } from '../../nest/rate-limit.decorator.js';
import { RouteTable } from '../../nest/routes/route-table.js';
import { DASHBOARD_POLICY } from '../dashboard-policy.js';
import { Budgets } from './budgets.js';
import { CONTENT_SECURITY_POLICY, PAGE } from './page/page.js';
import { listRoutes } from './route-list.js';
import { byIpAndOrigin, sameOriginGuard } from './same-origin.js';
import { Traffic } from './traffic.js';

/** Polling is free and guessing is not. Every field is set, so that the app's defaults cannot weaken it. */
const FAILED_REQUESTS: RateLimitOptions = {
  ...(DEFAULT_POLICY as RateLimitOptions),
  name: DASHBOARD_POLICY,
  maxRequests: 30,
  windowSeconds: 300,
  strategy: 'slidingWindow',
  count: 'failures',
  cost: 1,
  keyFunction: byIpAndOrigin,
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
 * A class for each app, since its path and guards are metadata. It writes its own responses, so that the
 * app's interceptors and filters do not reshape what the page reads. Clients travel in bodies, never in URLs.
 */
export function createController(path: string, guards: readonly (Type<CanActivate> | CanActivate)[]): Type {
  @Controller({ path, version: VERSION_NEUTRAL })
  @UseGuards(sameOriginGuard, ...guards)
  @RateLimit(FAILED_REQUESTS)
  @SetMetadata('swagger/apiExcludeController', [true])
  class RateLimitDashboardController {
    constructor(
      @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
      @Inject(RouteTable) private readonly table: RouteTable,
      @Inject(Traffic) private readonly traffic: Traffic,
      @Inject(Budgets) private readonly budgets: Budgets,
    ) {}

    @Get()
    page(@Res() res: unknown): void {
      this.send(res, 200, 'text/html', PAGE);
    }

    @Get('overview')
    overview(@Res() res: unknown): Promise<void> {
      return this.answer(res, () => this.traffic.overview());
    }

    @Get('routes')
    routes(@Res() res: unknown): Promise<void> {
      const others = this.table.routes.filter(({ type }) => type !== RateLimitDashboardController);
      return this.answer(res, () => listRoutes(others));
    }

    @Post('lookup')
    lookUp(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(res, () => this.budgets.lookUp(req.body));
    }

    @Post('reset')
    reset(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(res, () => this.budgets.reset(req.body));
    }

    @Post('block')
    block(@Req() req: HttpRequest, @Res() res: unknown): Promise<void> {
      return this.answer(res, () => this.budgets.block(req.body));
    }

    private async answer(res: unknown, work: () => unknown): Promise<void> {
      const [status, body] = await respondTo(work);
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

async function respondTo(work: () => unknown): Promise<[status: number, body: unknown]> {
  try {
    return [200, await work()];
  } catch (error) {
    if (error instanceof RateLimitConfigError) return [400, { message: error.message }];
    if (!(error instanceof StoreUnavailableError)) throw error;
    return [503, { message: 'The store is down, so this was not saved. Try again when it is back.' }];
  }
}
