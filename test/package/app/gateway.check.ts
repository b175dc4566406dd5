import assert from 'node:assert/strict';
import { once } from 'node:events';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { RateLimit } from 'nestjs-rate-limits';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { type Setup, test, withApp } from './harness.js';

@WebSocketGateway()
@RateLimit(2, 60)
class ChatGateway {
  @SubscribeMessage('say')
  say(): object {
    return { event: 'reply', data: { message: 'said' } };
  }
}

/** Connects, says something, and resolves with the reply or the refusal. */
type Say = (url: string, headers: Record<string, string>) => Promise<Record<string, unknown>>;

const overSocketIo: Say = (url, extraHeaders) => {
  const socket = io(url, { transports: ['websocket'], forceNew: true, extraHeaders });
  return new Promise<Record<string, unknown>>((resolve, reject) => {
    socket.on('reply', resolve).on('exception', resolve).on('connect_error', reject).emit('say');
  }).finally(() => socket.close());
};

const overWs: Say = async (url, headers) => {
  const socket = new WebSocket(url, { headers });
  await once(socket, 'open');
  socket.send(JSON.stringify({ event: 'say' }));
  const [text] = await once(socket, 'message', { signal: AbortSignal.timeout(30_000) }).finally(() =>
    socket.close(),
  );
  return JSON.parse(String(text)).data;
};

function testGateway(title: string, say: Say, setup: Setup): void {
  test(`${title}: a decorated gateway charges each client once a message, and says when to retry`, () =>
    withApp({ ...setup, providers: [ChatGateway] }, async (url) => {
      const sayFrom = (address: string) => say(url, { 'x-forwarded-for': address });
      assert.equal((await sayFrom('203.0.113.1')).message, 'said');
      assert.equal((await sayFrom('203.0.113.1')).message, 'said');
      const { statusCode, retryAfterSeconds } = await sayFrom('203.0.113.1');
      assert.deepEqual([statusCode, retryAfterSeconds], [429, 60]);
      assert.equal((await sayFrom('203.0.113.2')).message, 'said');
    }));
}

// Each goes by its platform's own proxy setting.
testGateway('socket.io on Express', overSocketIo, {
  configure: (app) => app.getHttpAdapter().getInstance().set('trust proxy', 1),
});
testGateway('ws on Fastify', overWs, {
  platform: () => new FastifyAdapter({ trustProxy: '127.0.0.1' }),
  configure: (app) => app.useWebSocketAdapter(new WsAdapter(app)),
});
