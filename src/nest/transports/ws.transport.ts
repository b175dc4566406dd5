import type { EventEmitter } from 'node:events';
import type { ArgumentsHost, ExecutionContext, HttpException } from '@nestjs/common';
import { loadWebsockets } from '../optional-peers.js';
import { isStandardRefusal } from '../refusal.js';
import type { Handshakes } from './handshakes.js';
import { type Transport, withoutStack } from './transport.js';
import { handshakeOf } from './ws-connections.js';

/** Gateways, on socket.io and `ws`. */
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
    // Sentry's filter sends on only an error that has a `WsException`'s `getError`, so one from `enforce()` gets it.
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

/** A filter's host has no handler, and the first releases of Nest 10 have no `getPattern`. */
function patternOf(host: ArgumentsHost & Partial<ExecutionContext>): unknown {
  const handler = host.getHandler?.();
  return handler ? Reflect.getMetadata('message', handler) : host.switchToWs().getPattern?.();
}

interface Client extends EventEmitter {
  /** Only a `ws` client has it. */
  readonly readyState?: number;
  send(text: string): void;
}

const refusals = new WeakSet<object>();

/**
 * Before Nest 12, the default filter emits `exception` on a `ws` client, which sends nothing. Relaying
 * that event, rather than sending here, leaves the last word to the app's own filters.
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
