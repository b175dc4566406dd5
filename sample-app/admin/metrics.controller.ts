import { Controller, Get, Header, UseGuards } from '@nestjs/common';
import { RateLimit } from 'nestjs-rate-limits';
import { DASHBOARD_POLICY } from 'nestjs-rate-limits/dashboard';
import { register } from 'prom-client';
import { AdminGuard } from './admin.guard.js';

/** It takes the dashboard's password, so it shares the dashboard's limit on wrong guesses. */
@Controller('metrics')
@UseGuards(AdminGuard)
@RateLimit(DASHBOARD_POLICY)
export class MetricsController {
  @Get()
  @Header('Content-Type', register.contentType)
  scrape(): Promise<string> {
    return register.metrics();
  }
}
