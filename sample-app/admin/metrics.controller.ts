import { Controller, Get, Header, UseGuards } from '@nestjs/common';
import { RateLimit } from 'nestjs-rate-limits';
import { DASHBOARD_POLICY } from 'nestjs-rate-limits/dashboard';
import { prometheusContentType, Registry } from 'prom-client';
import { Public } from '../accounts/public.decorator.js';
import { AdminGuard } from './admin.guard.js';

/** It takes the dashboard's password, so it shares the dashboard's limit on wrong guesses. */
@Controller('metrics')
@Public()
@UseGuards(AdminGuard)
@RateLimit(DASHBOARD_POLICY)
export class MetricsController {
  constructor(private readonly registry: Registry) {}

  @Get()
  @Header('Content-Type', prometheusContentType)
  scrape(): Promise<string> {
    return this.registry.metrics();
  }
}
