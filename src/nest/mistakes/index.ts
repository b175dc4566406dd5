import { Inject, Injectable, type OnModuleInit, type Provider } from '@nestjs/common';
import { ApplicationConfig, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { Limiter } from '../../limiter/limiter.js';
import { misreadSettings } from '../../limiter/mistakes/misread-settings.js';
import { RouteTable } from '../routes/route-table.js';
import { SETTINGS, type Settings } from '../settings.js';
import { type CheckedApp, writtenInApp } from './checked-app.js';
import { capitalisedHeaders } from './header-names.js';
import { idleDecorators } from './idle-decorators.js';
import { StaticOptionsCheck } from './static-options.js';
import { throttlerLeftovers } from './throttler-leftovers.js';
import { unreachedLimits } from './unreached-limits.js';

/** Logs a warning for each set-up in which a limit that the user wrote would not hold. */
@Injectable()
class StartUpWarnings implements OnModuleInit, CheckedApp {
  constructor(
    @Inject(SETTINGS) readonly settings: Settings,
    @Inject(RouteTable) readonly table: RouteTable,
    @Inject(DiscoveryService) readonly discovery: DiscoveryService,
    @Inject(ApplicationConfig) readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) readonly adapterHost: HttpAdapterHost,
    @Inject(Limiter) readonly limiter: Limiter,
  ) {}

  onModuleInit(): void {
    // Each import of the module runs this. Only the first reports, so that no warning is logged twice.
    const limiters = this.discovery.getProviders().filter(({ token }) => token === Limiter);
    if (limiters[0].instance !== this.limiter) return;
    this.limiter.mistakes.report([
      ...repeatedImports(limiters.length),
      ...throttlerLeftovers(this),
      ...misreadSettings(writtenInApp(this)),
      ...unreachedLimits(this),
      ...idleDecorators(this),
      ...capitalisedHeaders(this),
    ]);
  }
}

function repeatedImports(count: number): string[] {
  if (count === 1) return [];
  return [
    `RateLimitModule is imported ${count} times, so the guard and RateLimitService may use different ` +
      'options and budgets. Call forRoot() or forRootAsync() once, in the root module.',
  ];
}

/** The providers that check the app as it starts. */
export const START_UP_CHECKS: readonly Provider[] = [StaticOptionsCheck, StartUpWarnings];
