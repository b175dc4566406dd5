import type { IncomingMessage, ServerResponse } from 'node:http';
import { onceFor } from './shared-listeners.js';

/** Returns the Node request or response inside a Fastify one. Any other object is returned as it is. */
export function rawOf<Raw extends IncomingMessage | ServerResponse>(wrapper: object): Raw {
  return (wrapper as { raw?: Raw }).raw ?? (wrapper as Raw);
}

/**
 * Calls `listener` once, when the response is complete or its client has left. If that is already so, it calls it now.
 */
export function onResponseEnd(response: ServerResponse, listener: (isComplete: boolean) => void): void {
  const socket = response.req?.socket;
  const end = (isComplete: boolean): void => {
    response.off('finish', onFinish).off('close', onClose);
    stopWatchingSocket?.();
    listener(isComplete);
  };
  // Listen for `finish` as well as `close`, which a serverless adapter never emits. On HTTP/2 an aborted response emits
  // `finish` too, so there `writableEnded` decides.
  const onFinish = (): void => end(response.req?.httpVersionMajor !== 2 || response.writableEnded);
  const onClose = (): void => end(false);
  // A pipelined response that waits behind another has no socket yet and gets no `close`, so watch the request's
  // socket.
  const stopWatchingSocket = response.socket === null ? onceFor(socket, 'close', onClose) : undefined;

  response.on('finish', onFinish).on('close', onClose);
  if (response.writableEnded || response.destroyed || socket?.destroyed) end(response.writableEnded);
}
