import { once } from 'node:events';
import { applyDecorators, type ArgumentsHost, Catch, Injectable, Scope, UseFilters } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { Test } from '@nestjs/testing';
import { SubscribeMessage, WebSocketGateway, WsException } from '@nestjs/websockets';
import express from 'express';
import {
  byHeader,
  RateLimit,
  RateLimitModule,
  type RateLimitModuleOptions,
  SkipRateLimit,
} from 'nestjs-rate-limits';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { type AppOptions, startApp } from '../support/app.js';
import { freePort } from '../support/free-port.js';
import { type Answer, handle, itAppliesPolicies } from '../support/transport-cases.js';

interface ClientOptions {
  headers?: Record<string, string>;
  localAddress?: string;
}
type Call = (input?: string, event?: string) => Promise<Answer>;

const hangUps: (() => void)[] = [];
afterEach(() => hangUps.splice(0).forEach((hangUp) => hangUp()));

async function connectIo(url: string, { headers, ...options }: ClientOptions = {}): Promise<Call> {
  const socket = io(url, { ...options, extraHeaders: headers, forceNew: true, transports: ['websocket'] });
  hangUps.push(() => socket.close());
  return (input = '', event = 'say') =>
    new Promise((resolve) => socket.off('exception').on('exception', resolve).emit(event, input, resolve));
}

async function connectWs(url: string, options?: ClientOptions): Promise<Call> {
  const socket = new WebSocket(url, options);
  hangUps.push(() => socket.terminate());
  await once(socket, 'open');
  return async (data = '', event = 'say') => {
    socket.send(JSON.stringify({ event, data }));
    const reply = JSON.parse(String((await once(socket, 'message'))[0]));
    return reply.event === 'exception' ? reply.data : reply;
  };
}

function gatewayWith(decorator: MethodDecorator = RateLimit(), port = 0) {
  @WebSocketGateway(port, { host: '127.0.0.1' })
  class ChatGateway {
    @SubscribeMessage('say')
    @decorator
    say(_client: unknown, input: string) {
      return handle(input);
    }
  }
  return ChatGateway;
}

const REFUSED = { status: 'error', statusCode: 429, cause: { pattern: 'say' } };
const from = (address: string): ClientOptions => ({ headers: { 'x-forwarded-for': address } });

describe.each([
  ['socket.io', IoAdapter, connectIo],
  ['ws', WsAdapter, connectWs],
])('a gateway on %s', (_name, Adapter, connect) => {
  const start = (options: RateLimitModuleOptions, gateway: any, rest: AppOptions = {}) =>
    startApp(options, {
      ...rest,
      providers: [gateway],
      configure: (app) => app.useWebSocketAdapter(new Adapter(app)),
    });

  it('refunds only the latest message with the decision of its connection', async () => {
    let handshake;
    const keyFunction = (req) => ((handshake = req), 'ann');
    const { url, service } = await start({ cost: 10, keyFunction }, gatewayWith());
    const call = await connect(url);
    for (let count = 0; count < 3; count++) await call();
    await service.consume({ req: handshake }, undefined, { cost: 1 });

    expect(service.decisionOf(handshake)!.limits).toMatchObject([{ policy: 'default', used: 31 }]);
    await service.refund(service.decisionOf(handshake)!);
    expect((await service.peek('ann')).used).toBe(20);
  });

  /** Whether one message from each client, on a connection of its own, is admitted. */
  async function admitted(url: string, ...clients: ClientOptions[]): Promise<boolean[]> {
    const results: boolean[] = [];
    for (const client of clients) results.push((await (await connect(url, client))()) === 'ok');
    return results;
  }

  itAppliesPolicies({
    async start(options, decorator) {
      const started = await start(options, gatewayWith(decorator));
      return { ...started, call: await connect(started.url) };
    },
    errorWith: (fields) => new WsException(fields),
    refused: REFUSED,
    unavailable: { statusCode: 503 },
  });

  it('gives each address one budget, across its connections', async () => {
    const { url } = await start({ maxRequests: 1 }, gatewayWith());
    const [first, second] = [{ localAddress: '127.0.0.1' }, { localAddress: '127.0.0.2' }];
    expect(await admitted(url, first, second, first, second)).toEqual([true, true, false, false]);
  });

  it("gives an undecorated gateway the module's limits and budgets", async () => {
    const { url, service } = await start(
      { maxRequests: 2 },
      gatewayWith(() => {}),
    );
    await service.consume({ ip: '127.0.0.1' });
    expect(await admitted(url, {}, {})).toEqual([true, false]);
  });

  it('follows trustProxy and exempt', async () => {
    const { url } = await start({ maxRequests: 1, trustProxy: true, exempt: ['192.0.2.9'] }, gatewayWith());
    const clients = ['203.0.113.1', '203.0.113.2', '198.51.100.1, 203.0.113.1', '192.0.2.9', '192.0.2.9'];
    expect(await admitted(url, ...clients.map(from))).toEqual([true, true, false, true, true]);
  });

  it.each(['express', 'fastify'] as const)('ignores X-Forwarded-For on %s by default', async (platform) => {
    const { url, logs } = await start({ maxRequests: 1 }, gatewayWith(), { platform });
    expect(await admitted(url, from('203.0.113.1'), from('203.0.113.2'))).toEqual([true, false]);
    expect(logs.filter((line) => line.includes('trustProxy'))).toHaveLength(1);
  });

  it.each<[string, () => AbstractHttpAdapter]>([
    ['Express', () => new ExpressAdapter(express().set('trust proxy', 'loopback'))],
    ['Fastify', () => new FastifyAdapter({ trustProxy: 'loopback' })],
  ])("follows %s's own proxy setting", async (_platform, create) => {
    const imports = [RateLimitModule.forRoot({ maxRequests: 1, clock: () => 0, logRefusals: false })];
    const module = await Test.createTestingModule({ imports, providers: [gatewayWith()] }).compile();
    const app = module.createNestApplication(create());
    await app.useWebSocketAdapter(new Adapter(app)).listen(0, '127.0.0.1');
    try {
      const clients = ['203.0.113.1', '203.0.113.2', '198.51.100.1, 203.0.113.1'].map(from);
      expect(await admitted(await app.getUrl(), ...clients)).toEqual([true, true, false]);
    } finally {
      await app.close();
    }
  });

  it('gives policy functions the handshake request', async () => {
    const { url } = await start({ maxRequests: 1, keyFunction: byHeader('x-key') }, gatewayWith());
    const clients = ['a', 'b', 'a'].map((key) => ({ headers: { 'x-key': key } }));
    expect(await admitted(url, ...clients)).toEqual([true, true, false]);
  });

  it('knows the clients of a request-scoped gateway', async () => {
    const gateway = gatewayWith();
    Injectable({ scope: Scope.REQUEST })(gateway);
    const { url } = await start({ maxRequests: 1, trustProxy: true }, gateway);
    const clients = ['203.0.113.1', '203.0.113.2', '203.0.113.1'].map(from);
    expect(await admitted(url, ...clients)).toEqual([true, true, false]);
  });

  it("shares a class's limit among its messages, and leaves its hooks alone", async () => {
    const connections: unknown[] = [];
    @WebSocketGateway()
    @RateLimit(1, 60)
    class RoomGateway {
      handleConnection = (client: unknown) => connections.push(client);
      @SubscribeMessage('join') join() {
        return 'ok';
      }
      @SubscribeMessage('leave') leave() {
        return 'ok';
      }
      @SubscribeMessage('beat') @SkipRateLimit() beat() {
        return 'ok';
      }
    }
    const call = await connect((await start({}, RoomGateway)).url);
    expect(await call('', 'join')).toBe('ok');
    expect(await call('', 'leave')).toMatchObject({ policy: 'RoomGateway', cause: { pattern: 'leave' } });
    expect(await call('', 'beat')).toBe('ok');
    expect(connections).toHaveLength(1);
  });

  it('sends one refusal for each message through a filter that only emits, as Nest 11 has', async () => {
    @Catch(WsException)
    class EmittingFilter {
      catch(exception: WsException, host: ArgumentsHost) {
        host.switchToWs().getClient().emit('exception', exception.getError());
      }
    }
    const { url, clock } = await start(
      { maxRequests: 1 },
      gatewayWith(applyDecorators(RateLimit(), UseFilters(new EmittingFilter()))),
    );
    const call = await connect(url);
    expect([await call(), await call(), await call()]).toMatchObject(['ok', REFUSED, REFUSED]);
    clock.advance(60_000);
    expect(await call()).toBe('ok');
  });
});

it('knows the clients of a ws gateway on a port of its own', async () => {
  const port = await freePort();
  await startApp(
    { maxRequests: 1 },
    {
      providers: [gatewayWith(undefined, port)],
      configure: (app) => app.useWebSocketAdapter(new WsAdapter(app)),
    },
  );
  const [first, second] = await Promise.all(
    ['127.0.0.1', '127.0.0.2'].map((localAddress) => connectWs(`ws://127.0.0.1:${port}`, { localAddress })),
  );
  expect([await first(), await second(), await first()]).toMatchObject(['ok', 'ok', REFUSED]);
});

it('knows the address of a socket.io client that began by polling, in a namespace', async () => {
  const gateway = gatewayWith();
  WebSocketGateway({ namespace: 'chat' })(gateway);
  const { url, logs } = await startApp({ maxRequests: 0 }, { providers: [gateway] });
  const socket = io(`${url}/chat`, { forceNew: true });
  hangUps.push(() => socket.close());
  await new Promise((resolve) => socket.io.engine.once('upgrade', resolve));
  expect(await new Promise((resolve) => socket.on('exception', resolve).emit('say'))).toMatchObject(REFUSED);
  expect(logs).toEqual([expect.stringContaining('Refused 127.0.0.1 on ChatGateway.say')]);
});
