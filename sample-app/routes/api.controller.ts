import { Controller, Get, Post, Req } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation, ApiTags } from '@nestjs/swagger';
import { RateLimit, RateLimitService, SkipRateLimit } from 'nestjs-rate-limits';
import { ApiNeedsKey } from '../accounts/api-key.decorator.js';
import type { ApiRequest } from '../accounts/api-key.guard.js';
import { Exporter } from './exporter.js';

/** `inherit` keeps the module's limit per IP, which also counts the requests with a wrong key. */
@Controller('api')
@RateLimit({ policy: 'plan', inherit: true })
@ApiTags('Plans')
@ApiNeedsKey()
export class ApiController {
  constructor(
    private readonly rateLimits: RateLimitService,
    private readonly exporter: Exporter,
  ) {}

  @Get('reports')
  @ApiOperation({ summary: 'List reports, for one unit of the plan' })
  @ApiOkResponse({ description: 'The names of the reports.' })
  reports(): object {
    return { reports: ['sales', 'stock'] };
  }

  @Post('export')
  @RateLimit([{ policy: 'plan', cost: 10, inherit: true }, 'exports'])
  @ApiOperation({ summary: 'Run an export, two at a time' })
  @ApiCreatedResponse({ description: 'The reports that were exported.' })
  async export(): Promise<object> {
    return { exported: await this.exporter.run() };
  }

  @Get('quota')
  @SkipRateLimit('plan')
  @ApiOperation({ summary: 'See what is left of the plan, without spending it' })
  @ApiOkResponse({ description: 'The plan, and what is left of this hour.' })
  async quota(@Req() req: ApiRequest): Promise<object> {
    const { limit, remaining, resetAtMs } = await this.rateLimits.peek({ req }, 'plan');
    return { plan: req.account.plan, limit, remaining, resetsAt: new Date(resetAtMs) };
  }
}
