import { Inject, Injectable, RequestMethod } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { calledPaths } from '../../nest/internals/called-paths.js';
import type { Route } from '../../nest/routes/route.js';
import { isMissedByGuards } from '../../nest/stages/plan.js';
import { groupBy } from './figures/add-up.js';
import type { ManualLimit } from './figures/figures.js';
import { limitFrom } from './figures/manual-limits.js';
import type { AllFigures } from './figures/shared-figures.js';
import { IS_DASHBOARD } from './is-dashboard.js';
import { viewOfLimit } from './limit-view.js';
import { LimiterPort } from './limiter-port.js';
import type { LimitView, RouteView } from './views.js';

const TRANSPORTS = { graphql: 'GraphQL', graphqlField: 'GraphQL', ws: 'WebSocket', rpc: 'RPC' };

/** Lists the app's handlers with their limits. If there are `edgeLimits`, a row for them comes first. */
@Injectable()
export class RouteList {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  all({ traffic }: AllFigures): RouteView[] {
    const { routes, edgeLimits } = this.limiter.table;
    const manual = traffic.flatMap(({ manualLimits }) => manualLimits);
    const edge = {
      name: 'Every HTTP request and WebSocket handshake, before routing',
      method: 'ALL',
      paths: ['/*'],
      limits: edgeLimits.map((limit) => viewOfLimit(limit)),
    };
    const handlers = routes
      .filter(({ type }) => !Reflect.hasMetadata(IS_DASHBOARD, type))
      .map((route) => this.viewOf(route, manual));
    return edgeLimits.length > 0 ? [edge, ...handlers] : handlers;
  }

  private viewOf(route: Route, manual: readonly ManualLimit[]): RouteView {
    const { name, kind = 'http', type, method, limits } = route;
    return {
      name,
      method:
        kind === 'http' ? RequestMethod[Reflect.getMetadata('method', method) as number] : TRANSPORTS[kind],
      paths: kind === 'http' ? calledPaths({ type, method }, this.config, this.modules) : [],
      limits: [
        ...(isMissedByGuards(route) ? [] : limits.map((limit) => viewOfLimit(limit))),
        ...manualViews(name, manual),
      ],
    };
  }
}

/** Describes the limits that this route has used in manual checks. They are sorted, so that all processes agree. */
function manualViews(route: string, all: readonly ManualLimit[]): LimitView[] {
  const met = all
    .filter(({ routes }) => routes?.includes(route))
    .sort((a, b) => (a.scope < b.scope ? -1 : 1));
  return groupBy(met, ({ scope }) => scope).map((group) => {
    const view = viewOfLimit(limitFrom(group[0]), new Set(group.flatMap(({ kinds }) => kinds)));
    return { ...view, terms: [...view.terms, 'checked by the handler'] };
  });
}
