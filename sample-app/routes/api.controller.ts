import { Controller, Get, Post, Req, UseGuards } from '@nestjs/common';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { ApiKeyGuard, type ApiRequest } from '../accounts/api-key.guard.js';

/** `inherit` keeps the module's limit per IP, which also counts the requests with a wrong key. */
@Controller('api')
@UseGuards(ApiKeyGuard)
@RateLimit({ policy: 'plan', inherit: true })
export class ApiController {
  constructor(private readonly rateLimits: RateLimitService) {}

  @Get('reports')
  reports(): object {
    return { reports: ['sales', 'stock'] };
  }

  @Post('export')
  @RateLimit({ policy: 'plan', cost: 10, inherit: true })
  export(): object {
    return { exported: ['sales', 'stock'] };
  }

  @Get('quota')
  @SkipRateLimit('plan')
  async quota(@Req() req: ApiRequest): Promise<object> {
    const { limit, remaining, resetAtMs } = await this.rateLimits.peek({ req }, 'plan');
    return { plan: req.plan, limit, remaining, resetsAt: new Date(resetAtMs) };
  }
}
