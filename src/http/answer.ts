import { type IncomingMessage, ServerResponse } from 'node:http';
import type { HttpResponse } from './headers.js';

interface FastifyReply {
  code(status: number): { type(contentType: string): { send(body: string): unknown } };
}

const JSON_TYPE = 'application/json; charset=utf-8';

/** Answers a request that the app will never see. */
export function sendJson(response: HttpResponse, status: number, body: unknown): void {
  const text = JSON.stringify(body);
  if ('raw' in response)
    return void (response as unknown as FastifyReply).code(status).type(JSON_TYPE).send(text);
  const raw = response as ServerResponse;
  raw.statusCode = status;
  raw.setHeader('Content-Type', JSON_TYPE);
  raw.end(text);
}

/** Node hands over a WebSocket handshake with a bare socket. This is a response on it, which then closes it. */
export function responseToUpgrade(req: IncomingMessage): ServerResponse {
  const response = new ServerResponse(req);
  response.shouldKeepAlive = false;
  response.assignSocket(req.socket);
  return response.once('finish', () => req.socket.destroy());
}
