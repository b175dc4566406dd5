import type { IncomingMessage, ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { onceFor } from './shared-listeners.js';

/** How long a refused client may go on sending before its connection is closed. */
const DISCARD_MS = 25_000;

/**
 * Once the response is sent, reads and discards what is left of the request's body, for at most `DISCARD_MS`.
 * Closing a socket with unread data resets it. The client may then lose the response, and a proxy such as
 * nginx takes the reset for a dead server and stops sending it anyone's requests.
 */
export function discardBodyAfter(response: ServerResponse): void {
  const { req } = response;
  if (!isBodyToCome(req)) return;
  // This must run before Node's own listener, which closes a connection that is not kept alive.
  response.prependOnceListener('finish', () => isBodyToCome(req) && discardBody(req));
}

/** Destroys the socket after `DISCARD_MS`, unless it closes first. Returns a function that cancels this. */
export function destroyLater(socket: Socket): () => void {
  const timer = setTimeout(() => socket.destroy(), DISCARD_MS).unref();
  const stopWatching = onceFor(socket, 'close', () => clearTimeout(timer));
  return () => {
    clearTimeout(timer);
    stopWatching();
  };
}

/**
 * Whether an HTTP/1 request on a real socket has a body that has not fully arrived. HTTP/2 needs no draining, because
 * it can end one stream, and an injected or serverless request has no socket to reset.
 */
function isBodyToCome(req: IncomingMessage | undefined): boolean {
  if (req?.httpVersionMajor !== 1 || req.complete || !(req.socket instanceof Socket)) return false;
  return 'transfer-encoding' in req.headers || Number(req.headers['content-length']) > 0;
}

function discardBody(req: IncomingMessage): void {
  const { socket } = req;
  const cancelDestroy = destroyLater(socket);
  // Node calls `destroySoon` after a connection's last response. Until the body ends, make it close only our side.
  socket.destroySoon = () => void socket.end();
  req.once('end', () => {
    cancelDestroy();
    Reflect.deleteProperty(socket, 'destroySoon');
    if (socket.writableEnded) socket.destroySoon();
  });
  // Unpipe first, because a handler may have piped the body to a parser before `enforce()` refused the request.
  req.unpipe().resume();
}
