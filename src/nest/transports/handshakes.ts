import type { IncomingMessage } from 'node:http';
import { Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import { requestPrototypeOf } from '../internals/platform-request.js';

/** Tells where a WebSocket's opening request came from. The platform never saw it, so it has no `ip`. */
@Injectable()
export class Handshakes {
  private readonly origins = new WeakMap<object, AddressedRequest>();

  constructor(@Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost) {}

  originOf(request: IncomingMessage, headers = request.headers): AddressedRequest {
    let origin = this.origins.get(request);
    if (!origin) this.origins.set(request, (origin = this.resolve(request, headers)));
    return origin;
  }

  /** Reads `ip` through the platform's request class, so that the app's own proxy setting holds. */
  private resolve(request: IncomingMessage, headers: IncomingMessage['headers']): AddressedRequest {
    const remoteAddress = request.socket?.remoteAddress;
    // With no address, only the socket itself tells whether its peer hung up.
    const raw = { headers, socket: remoteAddress ? { remoteAddress } : (request.socket ?? {}) };
    const prototype = requestPrototypeOf(this.adapterHost.httpAdapter?.getInstance());
    const platformRequest = Object.create(prototype, {
      raw: { value: raw },
      headers: { value: raw.headers },
      socket: { value: raw.socket },
    }) as AddressedRequest;
    return { ...raw, ip: platformRequest.ip };
  }
}
