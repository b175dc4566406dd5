import type { EventEmitter } from 'node:events';
import type { ArgumentsHost, ExecutionContext, HttpException } from '@nestjs/common';
import { loadWebsockets } from '../optional-peers.js';
import { isStandardRefusal } from '../refusal.js';
import type { Handshakes } from './handshakes.js';
import { type Transport, withoutStack } from './transport.js';
import { handshakeOf } from './ws-connections.js';

/** Creates the transport for WebSocket gateways, on socket.io and `ws`. */
export function createWsTransport(handshakes: Handshakes): Transport {
  const handshakeIn = (context: ExecutionContext) => handshakeOf(context.switchToWs().getClient());
  return {
    covers: () => true,
    requestOf: (context) => handshakeIn(context) ?? { headers: {} },
    originOf(context) {
      const request = handshakeIn(context);
      return request ? handshakes.originOf(request) : {};
    },
    responseOf: () => undefined,
    sharesResponse: false,
    async translate(refusal, host) {
      const { WsException } = await loadWebsockets();
      return withoutStack(new WsException(payloadOf(refusal, host)));
    },
    // Give a refusal from `enforce()` the `getError` of a `WsException`. Sentry's filter forwards only errors that have
    // it.
    beforeFilters(error, host) {
      if (!isStandardRefusal(error)) return;
      const payload = payloadOf(error, host);
      deliver(Object.defineProperty(error, 'getError', { value: () => payload, configurable: true }), host);
    },
    deliver,
  };
}

function payloadOf(refusal: HttpException, host: ArgumentsHost): object {
  return { status: 'error', ...(refusal.getResponse() as object), cause: { pattern: patternOf(host) } };
}

/**
 * Returns the message pattern of a gateway call. It tries the handler's metadata and then `getPattern`, because a
 * filter's host has no handler and early releases of Nest 10 have no `getPattern`.
 */
function patternOf(host: ArgumentsHost & Partial<ExecutionContext>): unknown {
  const handler = host.getHandler?.();
  return handler ? Reflect.getMetadata('message', handler) : host.switchToWs().getPattern?.();
}

interface Client extends EventEmitter {
  /** A `ws` client has this property, and a Socket.IO client does not. */
  readonly readyState?: number;
  send(text: string): void;
}

const refusals = new WeakSet<object>();

/**
 * Makes sure that a refusal reaches a `ws` client. Before Nest 12, the default filter only emits `exception` on the
 * client object, so this sends the refusal when that event fires. Sending it at once would bypass the app's filters.
 */
function deliver(error: Error & { getError?(): unknown }, host: ArgumentsHost): void {
  const client = host.switchToWs().getClient<Client>();
  const body = error.getError?.();
  if (typeof client.readyState !== 'number' || typeof body !== 'object' || body === null) return;
  refusals.add(body);
  if (client.listenerCount?.('exception') !== 0) return;
  client.on('exception', (data: object) => {
    if (refusals.has(data)) client.send(JSON.stringify({ event: 'exception', data }));
  });
}
