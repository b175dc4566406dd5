import { Controller, Get, Post, Req } from '@nestjs/common';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import type { ApiRequest } from '../accounts/api-key.guard.js';
import { Exporter } from './exporter.js';

/** `inherit` keeps the module's limit per IP, which also counts the requests with a wrong key. */
@Controller('api')
@RateLimit({ policy: 'plan', inherit: true })
export class ApiController {
  constructor(
    private readonly rateLimits: RateLimitService,
    private readonly exporter: Exporter,
  ) {}

  @Get('reports')
  reports(): object {
    return { reports: ['sales', 'stock'] };
  }

  @Post('export')
  @RateLimit([{ policy: 'plan', cost: 10, inherit: true }, 'exports'])
  async export(): Promise<object> {
    return { exported: await this.exporter.run() };
  }

  @Get('quota')
  @SkipRateLimit('plan')
  async quota(@Req() req: ApiRequest): Promise<object> {
    const { limit, remaining, resetAtMs } = await this.rateLimits.peek({ req }, 'plan');
    return { plan: req.account.plan, limit, remaining, resetsAt: new Date(resetAtMs) };
  }
}
