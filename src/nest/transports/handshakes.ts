import type { IncomingMessage } from 'node:http';
import { Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import { requestPrototypeOf } from '../internals/platform-request.js';

/** Finds the client address of a WebSocket handshake. Express and Fastify never see that request, so it has no `ip`. */
@Injectable()
export class Handshakes {
  private readonly origins = new WeakMap<object, AddressedRequest>();

  constructor(@Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost) {}

  originOf(request: IncomingMessage, headers = request.headers): AddressedRequest {
    let origin = this.origins.get(request);
    if (!origin) this.origins.set(request, (origin = this.resolve(request, headers)));
    return origin;
  }

  /** Computes `ip` with the platform's own request class, so that the app's proxy setting applies. */
  private resolve(request: IncomingMessage, headers: IncomingMessage['headers']): AddressedRequest {
    const remoteAddress = request.socket?.remoteAddress;
    // If the address is missing, pass on the real socket, which shows whether that is because the client hung up.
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
