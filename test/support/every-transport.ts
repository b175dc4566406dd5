import { once } from 'node:events';
import { join } from 'node:path';
import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { ApolloDriver } from '@nestjs/apollo';
import { Controller, Get, Query as QueryParameter, type Type } from '@nestjs/common';
import { Args, GraphQLModule, Query, Resolver } from '@nestjs/graphql';
import { ClientProxyFactory, GrpcMethod, MessagePattern, Transport } from '@nestjs/microservices';
import { IoAdapter } from '@nestjs/platform-socket.io';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import type { RateLimitModuleOptions } from 'nestjs-rate-limits';
import { lastValueFrom } from 'rxjs';
import { io } from 'socket.io-client';
import { WebSocket } from 'ws';
import { type AppOptions, type Platform, startApp } from './app.js';
import { freePort } from './free-port.js';
import { eventsOf } from './observed.js';

/** One handler, which is the same on every transport. */
export interface Handler {
  onClass?: ClassDecorator;
  onMethod?: MethodDecorator;
  work?: (input: string) => unknown;
}

/** Makes one call on a connection of its own, which the signal closes. Resolves with the answer as text. */
type Send = (input: string, signal: AbortSignal) => Promise<string>;
type Parts = AppOptions & { connect(url: string): Send };
type Build = (handler: Required<Handler>) => Parts | Promise<Parts>;

const overFetch = async (url: string, init: RequestInit) => (await fetch(url, init)).text();

const http =
  (platform: Platform): Build =>
  ({ onClass, onMethod, work }) => {
    @Controller()
    @onClass
    class Host {
      @Get() @onMethod say(@QueryParameter('input') input: string) {
        return work(input);
      }
    }
    return {
      platform,
      controllers: [Host],
      connect: (url) => (input, signal) => overFetch(`${url}/?input=${input}`, { signal }),
    };
  };

const graphql: Build = ({ onClass, onMethod, work }) => {
  @Resolver()
  @onClass
  class Host {
    @Query() @onMethod say(@Args('input') input: string) {
      return work(input);
    }
  }
  const headers = { 'content-type': 'application/json' };
  return {
    imports: [
      GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs: 'type Query { say(input: String): String }' }),
    ],
    providers: [Host],
    connect: (url) => (input, signal) =>
      overFetch(`${url}/graphql`, {
        method: 'POST',
        headers,
        signal,
        body: JSON.stringify({ query: `{ say(input: "${input}") }` }),
      }),
  };
};

const gateway =
  (Adapter: Type, connect: Parts['connect']): Build =>
  ({ onClass, onMethod, work }) => {
    @WebSocketGateway()
    @onClass
    class Host {
      @SubscribeMessage('say') @onMethod say(_client: unknown, input: string) {
        return work(input);
      }
    }
    return { providers: [Host], configure: (app) => app.useWebSocketAdapter(new Adapter(app)), connect };
  };

const overSocketIo: Parts['connect'] = (url) => async (input, signal) => {
  const socket = io(url, { forceNew: true, transports: ['websocket'] });
  signal.addEventListener('abort', () => socket.close());
  return JSON.stringify(
    await new Promise((resolve) => socket.on('exception', resolve).emit('say', input, resolve)),
  );
};

const overWs: Parts['connect'] = (url) => async (data, signal) => {
  const socket = new WebSocket(url);
  signal.addEventListener('abort', () => socket.terminate());
  await once(socket, 'open');
  socket.send(JSON.stringify({ event: 'say', data }));
  return String((await once(socket, 'message'))[0]);
};

const microservice =
  (inheritAppConfig: boolean): Build =>
  async ({ onClass, onMethod, work }) => {
    @Controller()
    @onClass
    class Host {
      @MessagePattern('say') @onMethod say(input: string) {
        return work(input);
      }
    }
    const tcp = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } } as const;
    return {
      controllers: [Host],
      configure: (app) => app.connectMicroservice(tcp, { inheritAppConfig }) && app.startAllMicroservices(),
      connect: () => async (input, signal) => {
        const client = ClientProxyFactory.create(tcp);
        signal.addEventListener('abort', () => client.close());
        return JSON.stringify(await lastValueFrom(client.send('say', input)).catch((error) => error));
      },
    };
  };

const grpc: Build = async ({ onClass, onMethod, work }) => {
  @Controller()
  @onClass
  class Host {
    @GrpcMethod('Chat') @onMethod async say({ text }: { text: string }) {
      return { text: await work(text) };
    }
  }
  const options = {
    package: 'chat',
    protoPath: join(__dirname, '../e2e/grpc.proto'),
    url: `127.0.0.1:${await freePort()}`,
  };
  const { Chat } = loadPackageDefinition(loadSync(options.protoPath)).chat as any;
  return {
    controllers: [Host],
    configure: (app) =>
      app.connectMicroservice({ transport: Transport.GRPC, options }, { inheritAppConfig: true }) &&
      app.startAllMicroservices(),
    connect: () => (text, signal) =>
      new Promise((resolve) => {
        const client = new Chat(options.url, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
        const call = client.say({ text }, (error) =>
          resolve(error ? JSON.stringify(error.metadata.getMap()) : 'ok'),
        );
        signal.addEventListener('abort', () => [call.cancel(), client.close()]);
      }),
  };
};

const BUILDS = {
  Express: http('express'),
  Fastify: http('fastify'),
  GraphQL: graphql,
  'Socket.IO': gateway(IoAdapter, overSocketIo),
  ws: gateway(WsAdapter, overWs),
  gRPC: grpc,
  'a microservice': microservice(true),
  'a microservice without global guards': microservice(false),
};

export type TransportName = keyof typeof BUILDS;
export const TRANSPORTS = Object.keys(BUILDS) as TransportName[];

/** A call is answered 'ok' if the handler returned that, and is otherwise 'refused' by a limit, or 'failed'. */
export async function startOn(
  transport: TransportName,
  options: RateLimitModuleOptions | null,
  { onClass = () => {}, onMethod = () => {}, work = () => 'ok' }: Handler,
  { imports = [], providers = [], configure }: AppOptions = {},
) {
  const { connect, ...parts } = await BUILDS[transport]({ onClass, onMethod, work });
  const started = await startApp(options, {
    ...parts,
    imports: [...imports, ...(parts.imports ?? [])],
    providers: [...providers, ...(parts.providers ?? [])],
    configure: async (app) => [await configure?.(app), await parts.configure?.(app)],
  });
  const send = connect(started.url);

  async function call(input = 'a', client = new AbortController()) {
    const text = await send(input, client.signal).catch(() => 'hung up');
    client.abort();
    return /retryAfterSeconds|retry-after/.test(text) ? 'refused' : /^ok$|"ok"/.test(text) ? 'ok' : 'failed';
  }
  /** One call for each word, one after another. */
  async function calls(inputs: string) {
    const outcomes: string[] = [];
    for (const input of inputs.split(' ')) outcomes.push(await call(input));
    return outcomes.join(' ');
  }
  return { ...started, call, calls, events: eventsOf(started.service) };
}

/** What the client of the call in a guard's context sent. */
export function inputOf(context: { getType(): string; getArgs(): any[] }): string {
  const [first, second] = context.getArgs();
  return { http: first?.query?.input, graphql: second?.input, ws: second, rpc: first?.text ?? first }[
    context.getType()
  ];
}
