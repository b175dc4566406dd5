import { Inject, Injectable, Logger } from '@nestjs/common';
import type { OnModuleDestroy, OnModuleInit, Provider } from '@nestjs/common';
import { DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { describeError } from '../../core/errors.js';
import { keepPeerAddresses } from '../../limiter/clients/hang-ups.js';
import { watchDeliveries } from '../internals/rabbitmq-deliveries.js';
import {
  hookGraphqlErrors,
  hookHttpErrors,
  hookRpcErrors,
  hookWsErrors,
} from '../internals/thrown-refusals.js';
import type { RouteKind } from '../routes/metadata.js';
import { RouteTable } from '../routes/route-table.js';
import type { Route } from '../routes/route.js';
import { SETTINGS, type Settings } from '../settings.js';
import { fieldResolverWarnings } from './field-resolvers.js';
import { GraphqlTransport } from './graphql.transport.js';
import { Handshakes } from './handshakes.js';
import { httpTransport } from './http.transport.js';
import { RefusedDeliveries } from './rabbitmq.js';
import { linkReplies } from './responses.js';
import { createRpcTransport } from './rpc.transport.js';
import type { Transport } from './transport.js';
import { watchConnections } from './ws-connections.js';
import { createWsTransport } from './ws.transport.js';

/** What `@Sse()` puts on a handler. */
const SSE_MARKER = '__sse__';

/** The transports that are limited, by Nest's context type. Calls of any other type pass through. */
@Injectable()
export class Transports implements OnModuleInit, OnModuleDestroy {
  readonly ready: Promise<unknown>;

  private readonly logger = new Logger('RateLimit');
  private readonly limitedRoutes: readonly Route[];
  private readonly routes: readonly Route[];
  private readonly byType: ReadonlyMap<string, Transport>;
  private readonly deliveries: RefusedDeliveries;
  private hookingErrors: Promise<unknown> | undefined;

  constructor(
    @Inject(SETTINGS) { enabled }: Settings,
    @Inject(RouteTable) { routes }: RouteTable,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(Handshakes) handshakes: Handshakes,
  ) {
    const warn = (message: string): void => this.logger.warn(message);
    this.deliveries = new RefusedDeliveries(warn);
    this.byType = new Map([
      ['http', httpTransport],
      ['graphql', new GraphqlTransport(handshakes, warn)],
      ['ws', createWsTransport(handshakes)],
      ['rpc', createRpcTransport(this.deliveries)],
    ]);
    this.routes = enabled ? routes : [];
    this.limitedRoutes = this.routes.filter(({ limits }) => limits.length > 0);
    // Nest connects gateways before it calls any lifecycle hook.
    for (const { kind, type } of this.limitedRoutes) if (kind === 'ws') watchConnections(type);
    // Nest binds a filter's method as it connects a handler, so these cannot wait for a refusal.
    this.ready = Promise.all([
      this.hookIfUsed('ws', hookWsErrors),
      this.hookIfUsed('rpc', hookRpcErrors),
      this.hookIfUsed('rpc', watchDeliveries),
    ]);
  }

  async onModuleInit(): Promise<void> {
    const { httpAdapter } = this.adapterHost;
    keepPeerAddresses(httpAdapter?.getHttpServer());
    if (this.routes.length > 0) linkReplies(httpAdapter?.getInstance());
    for (const warning of fieldResolverWarnings(this.limitedRoutes, this.discovery))
      this.logger.warn(warning);
    // Nest sends an event stream's 200 on the next turn, which leaves a refusal no time to load anything.
    if (this.routes.some(({ method }) => Reflect.getMetadata(SSE_MARKER, method))) await this.hookErrors();
  }

  onModuleDestroy(): void {
    this.deliveries.keepEvents();
  }

  of(contextType: string): Transport | undefined {
    return this.byType.get(contextType);
  }

  /** Readies HTTP and GraphQL for refusals from `enforce()`. An app that has none loads nothing for them. */
  hookErrors(): Promise<unknown> {
    return (this.hookingErrors ??= Promise.all([
      this.hook(hookHttpErrors),
      this.hookIfUsed('graphql', hookGraphqlErrors),
    ]));
  }

  private async hookIfUsed(kind: RouteKind, install: () => Promise<void>): Promise<void> {
    if (this.routes.some((route) => route.kind === kind)) await this.hook(install);
  }

  /** A hook rests on Nest's internals. Should they move, calls are still refused. */
  private hook(install: () => Promise<void>): Promise<void> {
    return install().catch((error: unknown) =>
      this.logger.warn(`Some refusals may not reach their clients in full: ${describeError(error)}`),
    );
  }
}

/** Nest waits for a factory, so this holds the app back until the transports are ready for its handlers. */
export const TRANSPORTS_READY: Provider = {
  provide: Symbol('RateLimitTransportsReady'),
  inject: [Transports],
  useFactory: ({ ready }: Transports) => ready,
};
