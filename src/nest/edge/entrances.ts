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

/** The server that Nest gives a gateway: a `ws` server, or a Socket.IO server or namespace. */
interface GatewayServer {
  handleUpgrade?(req: IncomingMessage, ...rest: unknown[]): void;
  readonly server?: GatewayServer;
  readonly httpServer?: EventEmitter;
  path?(): string;
}

/** Makes `Edge` check every HTTP request and WebSocket handshake first. Without `edgeLimits` it does nothing. */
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

  /** Hooks into the HTTP server and the gateways' servers. Nest has created and connected them by this time. */
  onModuleInit(): void {
    if (!this.isNeeded) return;
    this.guardServer(this.adapterHost.httpAdapter?.getHttpServer());
    // Hook into each gateway's own server too, because a gateway can listen on a separate port.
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

  /**
   * Makes Express or Fastify run the edge check first. Hooking the platform, and not the server, also covers requests
   * from `inject()` and from serverless adapters.
   */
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

  /**
   * Checks WebSocket upgrades and Socket.IO's polling requests before the server's listeners get them. It wraps `emit`,
   * because one listener cannot keep an event from the others.
   */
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

/** A provider that makes Nest wait for `Entrances.ready`, so that gateways expose their servers before they connect. */
export const ENTRANCES_READY: Provider = {
  provide: Symbol('RateLimitEntrancesReady'),
  inject: [Entrances],
  useFactory: ({ ready }: Entrances) => ready,
};
