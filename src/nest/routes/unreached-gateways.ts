import * as common from '@nestjs/common';
import { Inject, Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { SETTINGS, type Settings } from '../settings.js';
import { isGuardedByDecorator } from '../stages/plan.js';
import { RouteTable } from './route-table.js';

/** Warns of the gateways that the module's limits cannot reach, since global guards skip them before Nest 12. */
@Injectable()
export class UnreachedGatewaysCheck implements OnModuleInit {
  constructor(
    @Inject(SETTINGS) private readonly settings: Settings,
    @Inject(RouteTable) private readonly table: RouteTable,
  ) {}

  onModuleInit(): void {
    // Nest does not tell its version. This class came with 12.0.
    if (!this.settings.enabled || 'StandardSchemaValidationPipe' in common) return;
    const names = this.table.routes
      .filter((route) => route.kind === 'ws' && route.limits.length > 0 && !isGuardedByDecorator(route))
      .map(({ name }) => name);
    if (names.length === 0) return;
    new Logger('RateLimit').warn(
      `Not limited: ${names.join(', ')}. Before Nest 12, global guards do not run on gateways. ` +
        'Add @RateLimit() to the gateway, or @SkipRateLimit() if it needs no limit.',
    );
  }
}
