import { Inject, Injectable, RequestMethod, type Type } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { calledPaths } from '../../nest/internals/called-paths.js';
import type { Route } from '../../nest/routes/route.js';
import { isMissedByGuards } from '../../nest/stages/plan.js';
import { DecisionCounter } from '../decision-counter.js';
import { viewOfLimit } from './limit-view.js';
import type { RouteView } from './views.js';

const TRANSPORTS = { graphql: 'GraphQL', graphqlField: 'GraphQL', ws: 'WebSocket', rpc: 'RPC' };

/** Lists the app's handlers with their limits, after the limits at the edge, which come before them all. */
@Injectable()
export class RouteList {
  constructor(
    @Inject(DecisionCounter) private readonly counter: DecisionCounter,
    @Inject(ApplicationConfig) private readonly config: ApplicationConfig,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  allBut(controller: Type): RouteView[] {
    const { routes, edgeLimits } = this.counter.table;
    const edge = {
      name: 'edgeLimits: every HTTP request and WebSocket handshake, before routing',
      method: 'ALL',
      paths: ['/*'],
      limits: edgeLimits.map((limit) => viewOfLimit(limit)),
    };
    const handlers = routes.filter(({ type }) => type !== controller).map((route) => this.viewOf(route));
    return edgeLimits.length > 0 ? [edge, ...handlers] : handlers;
  }

  private viewOf(route: Route): RouteView {
    const { name, kind = 'http', type, method, limits } = route;
    return {
      name,
      method:
        kind === 'http' ? RequestMethod[Reflect.getMetadata('method', method) as number] : TRANSPORTS[kind],
      paths: kind === 'http' ? calledPaths({ type, method }, this.config, this.modules) : [],
      limits: isMissedByGuards(route) ? [] : limits.map((limit) => viewOfLimit(limit)),
    };
  }
}
