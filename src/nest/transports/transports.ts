import { Inject, Injectable, Logger, type OnModuleInit } from '@nestjs/common';
import { DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { keepPeerAddresses } from '../../limiter/clients/hang-ups.js';
import { RouteTable } from '../routes/route-table.js';
import type { Route } from '../routes/route.js';
import { SETTINGS, type Settings } from '../settings.js';
import { fieldResolverWarnings } from './field-resolvers.js';
import { GraphqlTransport } from './graphql.transport.js';
import { Handshakes } from './handshakes.js';
import { httpTransport } from './http.transport.js';
import { rpcTransport } from './rpc.transport.js';
import type { Transport } from './transport.js';
import { watchConnections } from './ws-connections.js';
import { createWsTransport } from './ws.transport.js';

/** The transports that are limited, by Nest's context type. Calls of any other type pass through. */
@Injectable()
export class Transports implements OnModuleInit {
  private readonly logger = new Logger('RateLimit');
  private readonly limitedRoutes: readonly Route[];
  private readonly graphql: GraphqlTransport;
  private readonly byType: ReadonlyMap<string, Transport>;

  constructor(
    @Inject(SETTINGS) { enabled }: Settings,
    @Inject(RouteTable) { routes }: RouteTable,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(Handshakes) handshakes: Handshakes,
  ) {
    this.graphql = new GraphqlTransport(handshakes, (message) => this.logger.warn(message));
    this.byType = new Map([
      ['http', httpTransport],
      ['graphql', this.graphql],
      ['ws', createWsTransport(handshakes)],
      ['rpc', rpcTransport],
    ]);
    this.limitedRoutes = routes.filter(({ limits }) => enabled && limits.length > 0);
    // Nest connects gateways before it calls any lifecycle hook.
    for (const { kind, type } of this.limitedRoutes) if (kind === 'ws') watchConnections(type);
  }

  onModuleInit(): void {
    keepPeerAddresses(this.adapterHost.httpAdapter?.getHttpServer());
    if (!this.limitedRoutes.some(({ kind }) => kind === 'graphql' || kind === 'graphqlField')) return;
    this.graphql.watchReplies(this.adapterHost.httpAdapter?.getInstance());
    for (const warning of fieldResolverWarnings(this.limitedRoutes, this.discovery))
      this.logger.warn(warning);
  }

  of(contextType: string): Transport | undefined {
    return this.byType.get(contextType);
  }
}
