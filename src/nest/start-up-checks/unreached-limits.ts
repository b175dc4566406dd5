import { Inject, Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { RouteTable } from '../routes/route-table.js';
import type { Route } from '../routes/route.js';
import { SETTINGS, type Settings } from '../settings.js';
import { isMissedByGuards } from '../stages/plan.js';

/** Warns of the methods that have limits, and on which Nest runs no guard of the module's. */
@Injectable()
export class UnreachedLimitsCheck implements OnModuleInit {
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(RouteTable) private readonly table: RouteTable,
  ) {}

  onModuleInit(): void {
    if (!this.settings.enabled) return;
    warnOf(
      this.table.strays,
      '@RateLimit() works on routes, resolvers, gateways and message handlers. Elsewhere, call RateLimitService.',
    );
    warnOf(
      this.table.routes.filter((route) => route.limits.length > 0 && isMissedByGuards(route)),
      'Before Nest 12, global guards do not run on gateways. Add @RateLimit() to the gateway, or @SkipRateLimit() if it needs no limit.',
    );
  }
}

function warnOf(routes: readonly Route[], advice: string): void {
  if (routes.length === 0) return;
  new Logger('RateLimit').warn(`Not limited: ${routes.map(({ name }) => name).join(', ')}. ${advice}`);
}
