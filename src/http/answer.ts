import { type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { HttpResponse } from './headers.js';
import { destroyLater } from './refused-uploads.js';

interface FastifyReply {
  code(status: number): { type(contentType: string): { send(body: string): unknown } };
}

const JSON_TYPE = 'application/json; charset=utf-8';

/** Sends a JSON response directly, for a request that is answered before it reaches Nest. */
export function sendJson(response: HttpResponse, status: number, body: unknown): void {
  const text = JSON.stringify(body);
  if ('raw' in response)
    return void (response as unknown as FastifyReply).code(status).type(JSON_TYPE).send(text);
  const raw = response as ServerResponse | UpgradeResponse;
  raw.statusCode = status;
  raw.setHeader('Content-Type', JSON_TYPE);
  raw.end(text);
}

/**
 * A minimal HTTP response for refusing a WebSocket handshake, for which Node provides only a socket. `end` closes that
 * socket. A real `ServerResponse` would throw if the socket were still busy with an earlier request.
 */
export class UpgradeResponse {
  statusCode = 200;
  readonly headersSent = false;
  /** The header lines, keyed by lower-case name so that a header which is set twice is sent once. */
  private readonly lines = new Map([['connection', 'Connection: close']]);

  constructor(private readonly socket: Socket) {}

  setHeader(name: string, value: string): void {
    this.lines.set(name.toLowerCase(), `${name}: ${value}`);
  }

  end(body: string): void {
    this.setHeader('Content-Length', String(Buffer.byteLength(body)));
    const statusLine = `HTTP/1.1 ${this.statusCode} ${STATUS_CODES[this.statusCode]}`;
    this.socket.end([statusLine, ...this.lines.values(), '', body].join('\r\n'));
    // Discard what the client still sends until it closes its side, since unread data would reset the connection.
    this.socket.resume();
    if (!this.socket.destroyed) destroyLater(this.socket);
  }
}
