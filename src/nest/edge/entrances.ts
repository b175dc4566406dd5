import type { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Inject, Injectable, type OnModuleInit, type Provider, type Type } from '@nestjs/common';
import { type AbstractHttpAdapter, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { RateLimitConfigError } from '../../core/errors.js';
import { exposeServer, serverOf } from '../internals/gateway-server.js';
import { onHttpAdapter } from '../internals/http-adapter.js';
import { runFirstInExpress, runFirstInFastify } from '../internals/platform-entry.js';
import { isGateway } from '../routes/metadata.js';
import { RouteTable } from '../routes/route-table.js';
import { SETTINGS, type Settings } from '../settings.js';
import { Edge } from './edge.js';

/** What Nest gives a gateway: the server of `ws`, or a server or namespace of Socket.IO. */
interface GatewayServer {
  handleUpgrade?(req: IncomingMessage, ...rest: unknown[]): void;
  readonly server?: GatewayServer;
  readonly httpServer?: EventEmitter;
  path?(): string;
}

/** Puts the edge in front of every way into the app. Without `edgeLimits` it touches nothing. */
@Injectable()
export class Entrances implements OnModuleInit {
  readonly ready: Promise<unknown> | undefined;

  private readonly isNeeded: boolean;

  constructor(
    @Inject(SETTINGS) { enabled }: Settings,
    @Inject(RouteTable) { edgeLimits }: RouteTable,
    @Inject(Edge) private readonly edge: Edge,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
  ) {
    this.isNeeded = enabled && edgeLimits.length > 0;
    if (!this.isNeeded) return;
    onHttpAdapter(adapterHost, (adapter) => this.guardPlatform(adapter));
    this.ready = Promise.all(this.gateways().map(({ metatype }) => exposeServer(metatype as Type)));
  }

  /** By this time Nest has made the servers, and connected the gateways. */
  onModuleInit(): void {
    if (!this.isNeeded) return;
    this.guardServer(this.adapterHost.httpAdapter?.getHttpServer());
    // A gateway can listen on a port of its own.
    const servers = new Set(
      this.gateways().map(({ instance }) => Object(serverOf(instance)) as GatewayServer),
    );
    for (const server of servers) {
      const io = server.server ?? server;
      if (server.handleUpgrade) this.guardWs(server);
      else this.guardServer(io.httpServer, io.path?.());
    }
  }

  private gateways(): { metatype: unknown; instance: object }[] {
    return this.discovery.getProviders().filter(({ metatype }) => metatype && isGateway(metatype));
  }

  /** This also covers the requests that come from no server: `inject()`, and a serverless adapter's. */
  private guardPlatform(adapter: AbstractHttpAdapter): void {
    const checkRequest: Edge['checkRequest'] = (req, response, next) =>
      this.edge.checkRequest(req, response, next);
    const platform = adapter.getType();
    if (platform === 'express') return runFirstInExpress(adapter.getInstance(), checkRequest);
    if (platform === 'fastify') return runFirstInFastify(adapter.getInstance(), checkRequest);
    throw new RateLimitConfigError(
      `edgeLimits works on Express and Fastify, and this app runs on ${platform}. Move those limits to limits.`,
    );
  }

  /** Every listener gets an event, whatever an earlier one does, so only `emit` itself can hold one back. */
  private guardServer(server: EventEmitter | undefined, socketIoPath?: string): void {
    if (!server) return;
    const emit = server.emit.bind(server);
    server.emit = (event: string, ...args: [IncomingMessage, ServerResponse]) => {
      const [req, response] = args;
      const next = (): boolean => emit(event, ...args);
      if (event === 'upgrade') this.edge.checkUpgrade(req, next);
      else if (event === 'request' && socketIoPath !== undefined && req.url!.startsWith(socketIoPath))
        this.edge.checkPoll(req, response, next);
      else return next();
      return true;
    };
  }

  private guardWs(server: GatewayServer): void {
    const handleUpgrade = server.handleUpgrade!.bind(server);
    server.handleUpgrade = (req, ...rest) => this.edge.checkUpgrade(req, () => handleUpgrade(req, ...rest));
  }
}

/** Nest waits for a factory, so this keeps it from connecting the gateways before they expose their servers. */
export const ENTRANCES_READY: Provider = {
  provide: Symbol('RateLimitEntrancesReady'),
  inject: [Entrances],
  useFactory: ({ ready }: Entrances) => ready,
};
