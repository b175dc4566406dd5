import type { ApplicationConfig, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import type { Limiter } from '../../limiter/limiter.js';
import { type Written, writtenIn } from '../../limiter/mistakes/misread-settings.js';
import { decorationOf } from '../routes/metadata.js';
import type { RouteTable } from '../routes/route-table.js';
import { locationOf } from '../routes/route.js';
import type { Settings } from '../settings.js';

/** The parts of the app that the start-up checks for mistakes inspect. */
export interface CheckedApp {
  readonly settings: Settings;
  readonly limiter: Limiter;
  readonly table: RouteTable;
  readonly discovery: DiscoveryService;
  readonly config: ApplicationConfig;
  readonly adapterHost: HttpAdapterHost;
}

/** Returns every handler and every class that has handlers, each with its name for messages. */
export function decoratorTargetsOf({ table }: CheckedApp): [target: object, owner: string][] {
  const names = new Map<object, string>();
  for (const { type, typeName, method, name } of table.routes) names.set(type, typeName).set(method, name);
  return [...names];
}

/** Returns the module's options and the arguments of every `@RateLimit`, unparsed, each with its location. */
export function writtenInApp(app: CheckedApp): Written[] {
  const { settings } = app;
  return [
    ...writtenIn(settings),
    [settings.edgeLimits, `edgeLimits of ${settings.location}`],
    ...decoratorTargetsOf(app).map(([target, owner]): Written => [
      decorationOf(target).limits.flat(),
      locationOf(owner),
    ]),
  ];
}
