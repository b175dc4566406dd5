import { Inject, Injectable, Logger } from '@nestjs/common';
import type { OnApplicationShutdown, OnModuleDestroy, OnModuleInit, Provider } from '@nestjs/common';
import { DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { keepPeerAddresses } from '../../limiter/clients/hang-ups.js';
import { Limiter } from '../../limiter/limiter.js';
import { KAFKA_MESSAGES, waitingCallChecks } from '../internals/kafka-messages.js';
import { RABBITMQ_DELIVERIES } from '../internals/rabbitmq-deliveries.js';
import { GRAPHQL_ERRORS, HTTP_ERRORS, RPC_ERRORS, WS_ERRORS } from '../internals/thrown-refusals.js';
import { install, type Wrapper } from '../internals/wrappers.js';
import type { RouteKind } from '../routes/metadata.js';
import { RouteTable } from '../routes/route-table.js';
import type { Route } from '../routes/route.js';
import { SETTINGS, type Settings } from '../settings.js';
import { fieldResolverWarnings } from './field-resolvers.js';
import { GraphqlTransport } from './graphql.transport.js';
import { Handshakes } from './handshakes.js';
import { httpTransport } from './http.transport.js';
import { RefusedEvents } from './kafka.js';
import { RefusedDeliveries } from './rabbitmq.js';
import { linkReplies } from './responses.js';
import { createRpcTransport } from './rpc.transport.js';
import type { Transport } from './transport.js';
import { watchConnections } from './ws-connections.js';
import { createWsTransport } from './ws.transport.js';

/** The wrappers around Nest's methods that each kind of handler needs. `HTTP_ERRORS` is always installed. */
const WRAPPERS: readonly [RouteKind, readonly Wrapper[]][] = [
  ['graphql', [GRAPHQL_ERRORS]],
  ['graphqlField', [GRAPHQL_ERRORS]],
  ['ws', WS_ERRORS],
  ['rpc', [...RPC_ERRORS, RABBITMQ_DELIVERIES, KAFKA_MESSAGES]],
];

/**
 * Holds the `Transport` for each of Nest's context types, and sets them up. Calls of any other type are not limited.
 */
@Injectable()
export class Transports implements OnModuleInit, OnModuleDestroy, OnApplicationShutdown {
  readonly ready: Promise<unknown>;

  private readonly logger = new Logger('RateLimit');
  private readonly limitedRoutes: readonly Route[];
  private readonly routes: readonly Route[];
  private readonly byType: ReadonlyMap<string, Transport>;
  private readonly deliveries: RefusedDeliveries;
  private readonly events: RefusedEvents;
  private readonly hasWaitingCalls = (): boolean => this.limiter.waitingRoom.size > 0;

  constructor(
    @Inject(SETTINGS) { enabled }: Settings,
    @Inject(RouteTable) { routes }: RouteTable,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(Handshakes) handshakes: Handshakes,
    @Inject(Limiter) private readonly limiter: Limiter,
  ) {
    const warn = (message: string): void => this.logger.warn(message);
    this.deliveries = new RefusedDeliveries(warn);
    this.events = new RefusedEvents(warn);
    this.byType = new Map([
      ['http', httpTransport],
      ['graphql', new GraphqlTransport(handshakes, warn)],
      ['ws', createWsTransport(handshakes)],
      ['rpc', createRpcTransport(this.deliveries, this.events)],
    ]);
    this.routes = enabled ? routes : [];
    this.limitedRoutes = this.routes.filter(({ limits }) => limits.length > 0);
    if (this.hasRoutes('rpc')) waitingCallChecks.add(this.hasWaitingCalls);
    // Start this in the constructor, because Nest connects gateways and binds filters before any lifecycle hook.
    const gateways = this.limitedRoutes.filter(({ kind }) => kind === 'ws').map(({ type }) => type);
    const wrappers = new Set(WRAPPERS.flatMap(([kind, needed]) => (this.hasRoutes(kind) ? needed : [])));
    this.ready = Promise.all([
      enabled && install(HTTP_ERRORS, ...wrappers),
      ...gateways.map(watchConnections),
    ]);
  }

  onModuleInit(): void {
    const { httpAdapter } = this.adapterHost;
    keepPeerAddresses(httpAdapter?.getHttpServer());
    if (this.routes.length > 0) linkReplies(httpAdapter?.getInstance());
    for (const warning of fieldResolverWarnings(this.limitedRoutes, this.discovery))
      this.logger.warn(warning);
  }

  onModuleDestroy(): void {
    this.deliveries.keepEvents();
    this.events.keepEvents();
  }

  onApplicationShutdown(): void {
    waitingCallChecks.delete(this.hasWaitingCalls);
  }

  of(contextType: string): Transport | undefined {
    return this.byType.get(contextType);
  }

  private hasRoutes(kind: RouteKind): boolean {
    return this.routes.some((route) => route.kind === kind);
  }
}

/** A provider that makes Nest wait for `Transports.ready` before it sets up the app's handlers. */
export const TRANSPORTS_READY: Provider = {
  provide: Symbol('RateLimitTransportsReady'),
  inject: [Transports],
  useFactory: ({ ready }: Transports) => ready,
};
