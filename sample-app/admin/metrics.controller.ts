import { Controller, Get, Header, UseGuards } from '@nestjs/common';
import { ApiBasicAuth, ApiOkResponse, ApiOperation, ApiUnauthorizedResponse } from '@nestjs/swagger';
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
  @ApiOperation({ summary: 'Scrape the metrics, as admin' })
  @ApiOkResponse({ description: 'The metrics, for Prometheus.' })
  @ApiBasicAuth('admin')
  @ApiUnauthorizedResponse({ description: "The admin's password is missing or wrong." })
  scrape(): Promise<string> {
    return this.registry.metrics();
  }
}
