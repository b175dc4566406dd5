import { Inject, Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService } from '@nestjs/core';
import { RouteTable } from '../routes/route-table.js';

/** The token of `ThrottlerModule`'s options. */
const THROTTLER_OPTIONS = 'THROTTLER:MODULE_OPTIONS';

/** Each decorator of @nestjs/throttler, the start of the metadata keys that it sets, and ours for it. */
const DECORATORS = [
  { theirs: '@Throttle()', keyPrefix: 'THROTTLER:LIMIT', ours: '@RateLimit()' },
  { theirs: '@SkipThrottle()', keyPrefix: 'THROTTLER:SKIP', ours: '@SkipRateLimit()' },
];

/** Warns of the decorators of @nestjs/throttler that stay behind when its module is removed. */
@Injectable()
export class LeftoverThrottlesCheck implements OnModuleInit {
  constructor(
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(RouteTable) private readonly table: RouteTable,
  ) {}

  onModuleInit(): void {
    if (this.discovery.getProviders().some(({ token }) => token === THROTTLER_OPTIONS)) return;
    const warnings = this.table.routes.flatMap(({ type, typeName, method, name }) => [
      ...warningsAbout(type, typeName),
      ...warningsAbout(method, name),
    ]);
    for (const warning of new Set(warnings)) new Logger('RateLimit').warn(warning);
  }
}

function warningsAbout(target: object, owner: string): string[] {
  const keys: unknown[] = Reflect.getMetadataKeys(target);
  return DECORATORS.filter(({ keyPrefix }) =>
    keys.some((key) => typeof key === 'string' && key.startsWith(keyPrefix)),
  ).map(
    ({ theirs, ours }) =>
      `${theirs} on ${owner} has no effect, because the app has no ThrottlerModule. Replace it with ${ours}.`,
  );
}
