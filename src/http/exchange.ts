import type { IncomingMessage, ServerResponse } from 'node:http';
import { onceFor } from './shared-listeners.js';

/** Node's own request or response, which Fastify wraps. */
export function rawOf<Raw extends IncomingMessage | ServerResponse>(wrapper: object): Raw {
  return (wrapper as { raw?: Raw }).raw ?? (wrapper as Raw);
}

/** Calls `listener` once, when the response is complete or its client has left, which may be at once. */
export function onResponseEnd(response: ServerResponse, listener: (isComplete: boolean) => void): void {
  const socket = response.req?.socket;
  const end = (isComplete: boolean): void => {
    response.off('finish', onFinish).off('close', onClose);
    stopWatchingSocket?.();
    listener(isComplete);
  };
  // A serverless adapter never emits `close`. HTTP/2 emits `finish` for an aborted response too.
  const onFinish = (): void => end(response.req?.httpVersionMajor !== 2 || response.writableEnded);
  const onClose = (): void => end(false);
  // A response that is queued behind another on its connection is not told when that closes.
  const stopWatchingSocket = response.socket === null ? onceFor(socket, 'close', onClose) : undefined;

  response.on('finish', onFinish).on('close', onClose);
  if (response.writableEnded || response.destroyed || socket?.destroyed) end(response.writableEnded);
}
