import assert from 'node:assert/strict';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { RateLimit } from 'nestjs-rate-limits';
import { io, type Socket } from 'socket.io-client';
import { test, withApp } from './harness.js';

@WebSocketGateway()
@RateLimit(2, 60)
class ChatGateway {
  @SubscribeMessage('say')
  say(): object {
    return { event: 'reply', data: { code: 'SAID' } };
  }
}

/** Resolves with the reply or the refusal. */
function say(socket: Socket): Promise<{ code: string; retryAfterSeconds?: number }> {
  return new Promise((resolve) => socket.once('reply', resolve).once('exception', resolve).emit('say'));
}

test('a decorated gateway charges each message once, and says when to retry', () =>
  withApp({ providers: [ChatGateway] }, async (url) => {
    const socket = io(url, { transports: ['websocket'] });
    try {
      assert.equal((await say(socket)).code, 'SAID');
      assert.equal((await say(socket)).code, 'SAID');
      const { code, retryAfterSeconds } = await say(socket);
      assert.deepEqual([code, retryAfterSeconds], ['RATE_LIMITED', 60]);
    } finally {
      socket.close();
    }
  }));
