import type { EventEmitter } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import { rawOf } from '../../http/exchange.js';
import { onceFor } from '../../http/shared-listeners.js';
import type { Transport } from '../transports/transport.js';

/** A Socket.IO socket, a `ws` client, a gRPC call or Node's socket. */
interface Connection extends EventEmitter {
  readonly disconnected?: boolean;
  readonly readyState?: number | string;
  readonly cancelled?: boolean;
  readonly destroyed?: boolean;
}

const WS_CLOSED = 3;

/**
 * Calls `listener` if the client of a call outside HTTP disconnects, or already has. It does nothing for a broker's
 * message, which has no connection. For a gRPC stream, `mayBeStuck` tells whether the handler is waiting for a `drain`
 * that will never come. Returns a function that stops the watching.
 */
export function onHangUp(
  context: ExecutionContext,
  transport: Transport,
  listener: (mayBeStuck?: () => boolean) => void,
): (() => void) | undefined {
  const connection = connectionOf(context, transport);
  if (typeof connection?.once !== 'function') return undefined;
  const { disconnected, cancelled, destroyed, readyState } = connection;
  if (disconnected || cancelled || destroyed || readyState === WS_CLOSED) return void listener();
  if (disconnected !== undefined) return onceFor(connection, 'disconnect', listener);
  if (cancelled === undefined) return onceFor(connection, 'close', listener);
  return onceFor(connection, 'cancelled', () => listener(() => connection.listenerCount('drain') > 0));
}

function connectionOf(context: ExecutionContext, transport: Transport): Connection | undefined {
  switch (context.getType<string>()) {
    case 'ws':
      return context.switchToWs().getClient();
    case 'graphql':
      return rawOf<IncomingMessage>(Object(transport.requestOf(context))).socket;
    default:
      return context
        .getArgs<Connection[]>()
        .find((arg) => typeof arg?.once === 'function' && typeof arg.cancelled === 'boolean');
  }
}
