import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { UseGuards } from '@nestjs/common';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { RateLimit, RateLimitService } from 'nestjs-rate-limits';
import { RateLimitDashboardModule } from 'nestjs-rate-limits/dashboard';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { get, type Setup, test, withApp } from './harness.js';

const said = { event: 'reply', data: { message: 'said' } };

@WebSocketGateway()
@RateLimit(2, 60)
class ChatGateway {
  @SubscribeMessage('say')
  say(): object {
    return said;
  }
}

const turnAway = { canActivate: () => false };

@WebSocketGateway()
@RateLimit([{ maxRequests: 2 }, { strategy: 'concurrency', maxRequests: 1 }])
@UseGuards(turnAway)
class LockedGateway {
  @SubscribeMessage('say')
  say(): object {
    return said;
  }
}

@WebSocketGateway()
class PlainGateway {
  @SubscribeMessage('say')
  say(): object {
    return said;
  }
}

@WebSocketGateway()
@RateLimit()
class EnforcingGateway {
  constructor(private readonly limits: RateLimitService) {}

  @SubscribeMessage('say')
  say(): Promise<object> {
    return this.limits.enforce('ada', { maxRequests: 0 });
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

  test(`${title}: edgeLimits refuses a handshake`, () =>
    withApp(
      { ...setup, options: { edgeLimits: { maxRequests: 1 } }, providers: [ChatGateway] },
      async (url) => {
        assert.equal((await say(url, {})).message, 'said');
        await assert.rejects(say(url, {}));
      },
    ));

  test(`${title}: enforce() gives the gateway's refusal`, () =>
    withApp({ ...setup, providers: [EnforcingGateway] }, async (url) => {
      assert.equal((await say(url, {})).statusCode, 429);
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

test("a gateway's limits come before its guard, and a message that it turns away gives its place back", () =>
  withApp({ providers: [LockedGateway] }, async (url) => {
    assert.equal((await overSocketIo(url, {})).message, 'Forbidden resource');
    assert.equal((await overSocketIo(url, {})).message, 'Forbidden resource');
    assert.equal((await overSocketIo(url, {})).policy, 'LockedGateway');
  }));

test('a gateway with no decorator is limited from Nest 12 on, and warned of before', async () => {
  const warnings: string[] = [];
  const logger = { log() {}, error() {}, warn: (message: string) => warnings.push(message) };
  const options = { maxRequests: 0, logRefusals: false };
  const imports = [RateLimitDashboardModule.forRoot({ guard: { canActivate: () => true } })];
  const major = parseInt(JSON.parse(readFileSync('node_modules/@nestjs/core/package.json', 'utf8')).version);
  await withApp(
    { options, imports, providers: [PlainGateway], configure: (app) => app.useLogger(logger) },
    async (url) => {
      const { statusCode } = await overSocketIo(url, {});
      const warningCount = warnings.filter((text) =>
        text.startsWith('Not limited: PlainGateway.say.'),
      ).length;
      const routes = await (await get(`${url}/rate-limits/routes`)).text();
      const isListedAsLimited = !/PlainGateway\.say[^}]*"limits":\[\]/.test(routes);
      assert.deepEqual(
        [statusCode, warningCount, isListedAsLimited],
        major < 12 ? [undefined, 1, false] : [429, 0, true],
      );
    },
  );
});
